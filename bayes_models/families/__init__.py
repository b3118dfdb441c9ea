"""Observation families, which mixtures and hidden Markov models share."""
