"""``bm.report_card``."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from bayes_models.providers.card.benchmarks import FLAG_PROBABILITY, choose_benchmark
from bayes_models.providers.card.evidence import withhold_unsupported
from bayes_models.providers.card.fit import Fit, Outcome
from bayes_models.providers.card.population import Population
from bayes_models.providers.card.rates import provider_rates
from bayes_models.providers.card.result import ReportCard
from bayes_models.providers.specification import ProviderSpecification
from inference.arguments import require_probability
from inference.decisions.losses import Linex, Loss
from inference.decisions.partitions import summary_partition
from inference.decisions.ranks import rank_intervals
from inference.decisions.rules import decide
from inference.diagnostics.convergence import diagnose
from inference.sampling.edits import find_edit
from inference.sampling.provenance import checked_specification

if TYPE_CHECKING:
    import pymc as pm


def report_card(
    model: "pm.Model",
    post: xr.DataTree,
    *,
    outcome: Outcome,
    loss: Loss | None = None,
    cost_ratio: float | None = None,
    margin: float = 0.0,
    target_rate: float | None = None,
    threshold: float | None = None,
    prob: float = 0.95,
) -> ReportCard:
    """Decide which providers perform worse than a benchmark, and set out the evidence.

    By default a provider is flagged when it is worse than the median provider with posterior
    probability at least 0.95.

    Parameters
    ----------
    model, post
        A model from `provider_model`, and its draws from any sampler.
    outcome
        "adverse" if more of the outcome is bad, as with deaths; "favourable" if it is good.
    loss, cost_ratio
        Either replaces the 0.95 rule by a Bayes rule, as in `inference.decide`; the other then
        defaults to 0/1 loss or to 1. `cost_ratio` is the cost of missing a worse provider relative
        to that of a false flag.
    margin
        How far beyond the benchmark counts as worse, on the link scale: ``np.log(1.2)`` asks for
        odds, or a rate, 1.2 times the benchmark's. For a continuous outcome, in its own units.
    target_rate
        Compare with the effect at which all the patients together would have this rate or mean
        of the outcome, as it is coded.
    threshold
        Compare ``provider_effect`` with this value on the link scale.
    prob
        The probability of the intervals of rates, ranks and coefficients. It changes no flag.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"site": list("ABCDE"), "deaths": [9, 11, 10, 45, 8], "cases": 200})
    >>> model = bm.provider_model("deaths ~ 1", table, provider="site", trials="cases")
    >>> card = bm.report_card(model, inference.sample(model, random_seed=1), outcome="adverse")
    >>> card.flagged.tolist()
    ['D']
    """
    if outcome not in ("adverse", "favourable"):
        raise ValueError(f"`outcome` must be 'adverse' or 'favourable', not {outcome!r}.")
    require_probability("prob", prob)
    specification = checked_specification(model, post, ProviderSpecification)
    if isinstance(loss, Linex):
        specification.require_finite_linex(loss.a)
    fit = Fit.read(specification.data, post["posterior"].to_dataset(), outcome)
    with threadpool_limits(1, "blas"):  # on products this small, more threads only wait
        population = Population(fit)
        rates = provider_rates(fit, population, prob)
    benchmark = choose_benchmark(fit, population, margin, target_rate, threshold)

    default_rule = loss is None and cost_ratio is None
    if cost_ratio is None:
        cost_ratio = (1 - FLAG_PROBABILITY) / FLAG_PROBABILITY if default_rule else 1.0
    decision = decide(
        fit.effects,
        benchmark.effect,
        worse=fit.worse,
        loss=loss,
        cost_ratio=cost_ratio,
        margin=margin,
    )
    decision = withhold_unsupported(decision, fit, benchmark)
    chances, verdicts = ["prob_worse", "prob_better"], ["decision", "flagged"]
    table = pd.concat(
        [
            rates,
            decision.table[chances],
            rank_intervals(fit.effects, prob=prob, ascending=outcome == "adverse"),
            _clusters(fit),
            decision.table[verdicts],
            decision.table.drop(columns=chances + verdicts),
        ],
        axis=1,
    )
    table["dropped_rows"] = fit.data.dropped_rows.reindex(table.index, fill_value=0).astype(int)
    return ReportCard(
        table=table,
        decision=decision,
        diagnosis=diagnose(model, post),
        fit=fit,
        population=population,
        benchmark=benchmark,
        default_rule=default_rule,
        prob=prob,
        specification=specification,
        edit=find_edit(model, specification),
    )


def _clusters(fit: Fit) -> pd.Series:
    """The summary partition, numbered from the best cluster; missing under normal effects."""
    if fit.clusters is None:
        return pd.Series(pd.NA, fit.providers, dtype="Int64", name="cluster")
    labels = summary_partition(fit.clusters).labels.to_numpy()
    badness = np.bincount(labels, fit.sign * fit.effects.pooled.mean(axis=0)) / np.bincount(labels)
    return pd.Series(badness.argsort().argsort()[labels] + 1, fit.providers, name="cluster")
