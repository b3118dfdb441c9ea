"""The exact sampler of provider models. docs/providers.md describes its moves.

Symbols in the kernels: θ is a cluster's effect, μ and σ the mean and standard deviation of the
base distribution, α the concentration, τ the noise of a continuous outcome, and z the standard
coefficients. There are J providers in K clusters; with normal effects each is its own cluster.
"""
