"""Finite, sparse and Dirichlet-process mixtures of any families."""
