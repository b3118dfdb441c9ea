"""Convergence verdicts and calibration."""
