"""Comparisons whose tolerance is the Monte Carlo error of the draws."""

import numpy as np
from arviz_stats.base import array_stats


def standard_error(draws):
    """Of the mean of each element of a (chain, draw, ...) array."""
    return array_stats.mcse(np.asarray(draws, dtype=float), chain_axis=0, draw_axis=1)


def assert_mean(draws, expected, expected_error=0.0, z=4.5):
    """The draws' mean is `expected`, within z standard errors of both."""
    mean = np.asarray(draws, dtype=float).mean(axis=(0, 1))
    scores = np.abs(mean - expected) / np.hypot(standard_error(draws), expected_error)
    assert np.all(scores < z), f"mean {mean}, expected {expected}: off by {np.max(scores):.1f} s.e."


def assert_same_mean(draws, others):
    assert_mean(draws, np.asarray(others).mean(axis=(0, 1)), standard_error(others))
