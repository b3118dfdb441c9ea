"""The sampler for selection with non-local priors.

Every prior here is a normal kernel times a penalty near zero. Under a Gaussian likelihood the
kernel is conjugate, so terms enter and leave with all other coefficients adjusted in closed form,
and only the penalties are left for a Metropolis test (`gaussian`). Linear regression adds a cheap
pass over all terms (`scan`). Probit regression uses the first moves on its latent outcomes and on
an approximation of its likelihood, and adds moves on the likelihood itself, which keep mixing when
the classes are separable (`probit`).
"""
