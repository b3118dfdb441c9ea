"""Marginal likelihoods, with their errors and a verdict, and the odds that follow from them."""
