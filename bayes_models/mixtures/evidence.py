"""The evidence of a mixture with a fixed number of components."""

from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr

from bayes_models.families.draws import linked_blocks, log_likelihoods
from bayes_models.families.evidence import integrate_components
from bayes_models.mixtures.data import Mixing, MixtureData
from bayes_models.mixtures.declaration import COMPONENT
from bayes_models.mixtures.posterior import packed
from inference.arrays import Floats
from inference.comparison.evidence.result import Evidence, data_digest
from inference.comparison.evidence.route import required
from inference.comparison.evidence.space import Values


def mixture_evidence(
    data: MixtureData,
    mixing: Mixing,
    model: pm.Model,
    posterior: xr.Dataset | None,
    rng: np.random.Generator,
) -> Evidence:
    """Of the rows, each as often as it counts, and of any known classes."""
    if mixing.kind != "fixed":
        raise ValueError(
            f"The evidence of a mixture that learns its number of components ({mixing.kind!r}) "
            "cannot be found by bridge sampling. Its n_clusters already weighs those numbers. Fit "
            "fixed ones (components=2, or bm.grid for several), or compare models by "
            "cross-validation with inference.compare."
        )
    rows = data.rows.pooled()

    def log_likelihood(values: Values) -> Floats:
        blocks = linked_blocks(rows.joint, mixing.bound)
        return log_likelihoods(blocks, packed(rows, dict(values)), rows.known, rows.counts)

    found = integrate_components(
        model,
        required(posterior),
        rng,
        rows.joint,
        log_likelihood,
        needs=["weight"],
        dims=[COMPONENT],
        exchangeable=np.setdiff1d(np.arange(mixing.bound), rows.known),
        counts=rows.counts,
    )
    columns = (data.table[name] for name in rows.joint.columns)
    return replace(found, data=data_digest(columns, data.rows.counts))
