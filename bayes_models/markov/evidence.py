"""The evidence of a hidden Markov model."""

from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr

from bayes_models.families import linked
from bayes_models.families.evidence import integrate_components
from bayes_models.markov.declaration import MOVE
from bayes_models.markov.draws import MarkovDraws
from bayes_models.markov.filtering import Filter, filter_rows, new_filter
from bayes_models.markov.series import Series
from bayes_models.markov.transitions import Transitions, new_transitions, set_matrices
from inference.arrays import Floats, Ints
from inference.comparison.evidence.result import Evidence, data_digest
from inference.comparison.evidence.route import required
from inference.comparison.evidence.space import Values
from inference.compiled import kernel

#: Rows × draws in one call, so that Ctrl-C is heard.
_CELLS_AT_ONCE = 10_000_000


def markov_evidence(
    series: Series,
    states: int,
    model: pm.Model,
    posterior: xr.Dataset | None,
    rng: np.random.Generator,
) -> Evidence:
    joint, posterior = series.rows.joint, required(posterior)
    families, constant = joint.link(states), joint.constants.sum()
    chain, work = new_transitions(series.links, states), new_filter(len(joint), states)
    step = max(1, _CELLS_AT_ONCE // len(joint))

    def log_likelihood(values: Values) -> Floats:
        draws = MarkovDraws.from_variables(dict(values), series)
        logs = np.empty(len(draws.weights))
        for first in range(0, len(logs), step):
            some = slice(first, first + step)
            block = MarkovDraws(*(np.require(array[some], float, ["C", "W"]) for array in draws))
            _filter_each(families.table, block, chain, work, logs[some])
        return logs + constant

    found = integrate_components(
        model,
        posterior,
        rng,
        joint,
        log_likelihood,
        needs=[name for name in ("transition", "initial") if name in model.named_vars],
        dims=MOVE,
        exchangeable=np.arange(states),
        counts=np.ones(len(joint)),
    )
    return replace(found, data=data_digest(series.table[name] for name in joint.columns))


@kernel()
def _filter_each(
    table: Ints, draws: MarkovDraws, chain: Transitions, work: Filter, logs: Floats
) -> None:
    for draw in range(len(logs)):
        linked.write_shared(table, draws.shared[draw])
        for i in range(len(chain.initial)):
            linked.write_slot(table, i, draws.components[draw, i])
            chain.initial[i] = draws.initial[draw, i]
            for j in range(len(chain.initial)):
                for term in range(chain.weights.shape[2]):
                    chain.weights[i, j, term] = draws.weights[draw, i, j, term]
        set_matrices(chain)
        logs[draw] = filter_rows(table, chain.matrices, chain.kinds, work)
