"""Continuous, ordinal and binary columns as one Gaussian, of which some columns are thresholded."""
