"""Criteria that compare fitted models."""
