"""The mixture sampler: blocked Gibbs sweeps, with splits and merges.

One kernel serves fixed, sparse and Dirichlet-process weights, and any families.
"""
