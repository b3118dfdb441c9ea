"""Small series, a posterior at chosen parameters, and an oracle that lists every path."""

import itertools

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

import inference
from inference.sampling.contract import find_specification
from inference.sampling.tree import labelled_data, labelled_draws


def fit(model, seed=1, **options):
    return inference.sample(model, random_seed=seed, progressbar=False, **options)


def counts(steps, seed=0, rates=(1.0, 9.0), stay=0.9):
    """A Poisson series with its times and true states."""
    rng = np.random.default_rng(seed)
    jumps = np.where(rng.random(steps) < stay, 0, rng.integers(1, len(rates), steps))
    states = jumps.cumsum() % len(rates)
    values = rng.poisson(np.array(rates)[states]).astype(float)
    return pd.DataFrame({"t": np.arange(steps), "n": values, "state": states})


def posterior_at(model, **variables):
    """A tree with one draw."""
    draws = {name: np.asarray(value, float)[None, None] for name, value in variables.items()}
    groups = labelled_draws(model, find_specification(model).sampler(), draws)
    return xr.DataTree.from_dict(groups | labelled_data(model))


def stationary(matrix):
    return np.linalg.solve((np.eye(len(matrix)) - matrix + 1).T, np.ones(len(matrix)))


def poisson_logs(values, rates):
    """Steps × states, with 0 for a blank."""
    values = np.asarray(values, float)[:, None]
    return np.where(np.isnan(values), 0.0, stats.poisson.logpmf(np.nan_to_num(values), rates))


class Enumeration:
    """All paths through the steps. `moves[t]` leads from step t to the next."""

    def __init__(self, logs, initial, moves):
        steps, states = logs.shape
        moves = np.broadcast_to(moves, (steps - 1, states, states))
        self.paths = paths = np.array(list(itertools.product(range(states), repeat=steps)))
        with np.errstate(divide="ignore"):
            prior = np.log(moves)[np.arange(steps - 1), paths[:, :-1], paths[:, 1:]].sum(axis=1)
            prior += np.log(initial)[paths[:, 0]]
        self.joint = prior + logs[np.arange(steps), paths].sum(axis=1)
        self.log_likelihood = special.logsumexp(self.joint)
        weights = special.softmax(self.joint)
        self.smoothed = np.stack([weights @ (paths == k) for k in range(states)], axis=1)
