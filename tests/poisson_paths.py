"""Evidence of tiny Poisson mixtures and hidden Markov models, by summing over all labellings."""

import itertools

import numpy as np
from scipy.special import gammaln, logsumexp, softmax


def log_dirichlet_ratio(prior, counts):
    def log_beta(values):
        return gammaln(values).sum(axis=-1) - gammaln(values.sum(axis=-1))

    return log_beta(prior + counts) - log_beta(prior)


def labellings(counts, components, shape, rate):
    """Paths × rows × components indicators, and each path's likelihood under gamma rates."""
    paths = np.eye(components)[list(itertools.product(range(components), repeat=len(counts)))]
    events, sizes = shape + np.asarray(counts) @ paths, rate + paths.sum(axis=1)
    logs = gammaln(events) - events * np.log(sizes) - gammaln(shape) + shape * np.log(rate)
    return paths, logs.sum(axis=1) - gammaln(np.add(counts, 1)).sum()


class TinyMixture:
    def __init__(self, counts, components, shape, rate, weight=1.0, known=()):
        paths, logs = labellings(counts, components, shape, rate)
        sizes = paths.sum(axis=1)
        logs += log_dirichlet_ratio(np.full(components, weight), sizes)
        for row, label in known:
            logs[paths[:, row, label] == 0] = -np.inf
        self.log_evidence, self._shares = logsumexp(logs), softmax(logs)
        self._posteriors = weight + sizes, shape + np.asarray(counts) @ paths, rate + sizes

    def draws(self, rng, size):
        """Independent draws of the weights and rates."""
        path = rng.choice(len(self._shares), size, p=self._shares)
        masses, events, exposure = (each[path] for each in self._posteriors)
        masses = rng.gamma(masses)
        return masses / masses.sum(axis=-1, keepdims=True), rng.gamma(events) / exposure


def markov_log_evidence(counts, shape, rate, prior):
    """With a uniform prior on the initial distribution, and Dirichlet rows of transitions."""
    paths, logs = labellings(counts, len(prior), shape, rate)
    moves = np.einsum("pti,ptj->pij", paths[:, :-1], paths[:, 1:])
    return logsumexp(logs + log_dirichlet_ratio(prior, moves).sum(axis=1)) - np.log(len(prior))
