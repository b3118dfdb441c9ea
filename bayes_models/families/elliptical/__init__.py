"""Gaussian and Student t families, and their covariance structures."""
