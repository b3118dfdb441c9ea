"""Angles: the von Mises distribution, and its bivariate sine model."""
