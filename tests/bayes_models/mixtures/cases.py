"""A tiny table whose posterior can be enumerated, and other things that the tests share."""

import itertools
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import special, stats

import bayes_models as bm
import inference
from inference.sampling.contract import find_specification

TINY = pd.DataFrame(
    {
        "count": [0, 1, 4, np.nan, 9, np.nan],
        "word": ["a", "a", "b", "c", None, None],
        "times": [2, 1, 0, 1, 2, 1],
        "group": ["x", None, None, "y", None, None],
    }
)
TINY_FAMILIES = [bm.Poisson("count"), bm.Categorical("word")]


def fit(model, draws=None, seed=1, **options):
    return inference.sample(model, draws, random_seed=seed, cores=1, progressbar=False, **options)


def partitions(count):
    found = [[0]]
    for _ in range(count - 1):
        found = [[*each, k] for each in found for k in range(max(each) + 2)]
    return np.array(found)


def enumerate_posterior(model):
    """Partitions of the expanded rows, their probabilities, and the mean of α given each."""
    specification = find_specification(model)
    (joint, counts, known), mixing = specification.data.rows, specification.mixing
    poisson = joint.parts[0]
    units = np.repeat(np.arange(len(counts)), counts.astype(int))
    number, word = joint.values[units].T
    classes = known[units] if len(known) else np.full(len(units), -1)
    a, b = poisson.prior_shape[0], poisson.prior_rate[0]

    alpha, prior = np.array([mixing.concentration.density.typical]), np.ones(1)
    if mixing.learns_concentration:
        gamma = stats.gamma(mixing.concentration.alpha, scale=1 / mixing.concentration.beta)
        alpha = gamma.ppf((np.arange(2000) + 0.5) / 2000)
        prior = np.ones(2000)

    kept, masses, means = [], [], []
    labelled = np.flatnonzero(classes >= 0)
    for labels in partitions(len(units)):
        sizes = np.bincount(labels)
        pairs = itertools.combinations(labelled, 2)
        if any((labels[i] == labels[j]) != (classes[i] == classes[j]) for i, j in pairs):
            continue
        if mixing.bound and len(sizes) > mixing.bound:
            continue
        log = special.gammaln(alpha) - special.gammaln(alpha + len(units))
        for k, size in enumerate(sizes):
            if mixing.bound:
                each = alpha / mixing.bound
                log = log + special.gammaln(size + each) - special.gammaln(each)
                log += np.log(mixing.bound - k)
            else:
                log = log + np.log(alpha) + special.gammaln(size)
            y = number[(labels == k) & ~np.isnan(number)]
            log += a * np.log(b) - special.gammaln(a) + special.gammaln(a + y.sum())
            log -= (a + y.sum()) * np.log(b + len(y))
            seen = np.array([np.sum(word[labels == k] == level) for level in range(3)])
            log += special.gammaln(1 + seen).sum() + np.log(2) - special.gammaln(3 + seen.sum())
        mass = prior * np.exp(log)
        kept.append(labels), masses.append(mass.sum()), means.append(mass @ alpha / mass.sum())
    return np.array(kept), np.array(masses) / sum(masses), np.array(means)


def shapes(found, probabilities):
    """The probability of each list of cluster sizes, in falling order."""
    total = defaultdict(float)
    for labels, probability in zip(found, probabilities, strict=True):
        total[tuple(sorted(np.bincount(labels), reverse=True))] += probability
    return total


def blobs(centres, each, seed=0, sd=1.0):
    """Round normal clusters, and the true labels."""
    rng, centres = np.random.default_rng(seed), np.asarray(centres, float)
    truth = rng.permutation(np.repeat(np.arange(len(centres)), each))
    values = centres[truth] + sd * rng.standard_normal((len(truth), centres.shape[1]))
    return pd.DataFrame(values, columns=list("abcdefghij"[: centres.shape[1]])), truth
