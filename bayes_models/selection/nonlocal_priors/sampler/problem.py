"""From checked data and priors to the arrays that all chains share."""

from typing import TYPE_CHECKING

import numpy as np

from bayes_models.selection.data import SelectionData
from bayes_models.selection.nonlocal_priors.basis import Basis
from bayes_models.selection.nonlocal_priors.densities import KINDS, log_constants
from bayes_models.selection.nonlocal_priors.sampler.state import NonlocalDesign, NonlocalTerms
from inference.arrays import Floats
from inference.decisions.draws import blocks

if TYPE_CHECKING:
    from bayes_models.selection.nonlocal_priors.specification import NonlocalSpecification

_GRAM_COLUMNS = 2500
_PARTNER_CORRELATION = 0.7


def build_design(data: SelectionData, basis: Basis) -> NonlocalDesign:
    rows = len(data.outcome)
    columns = np.ascontiguousarray(np.vstack([np.ones(rows), basis.columns(data.predictors).T]))
    probit = data.family == "probit"
    if probit:
        columns *= 2 * data.outcome - 1
    gram = columns @ columns.T if len(columns) <= max(_GRAM_COLUMNS, rows) else np.empty((0, 0))
    direction = np.random.default_rng(0).standard_normal(rows)
    probe = columns @ direction / np.linalg.norm(direction)
    squares = float(data.standard_outcome @ data.standard_outcome)
    return NonlocalDesign(
        columns, gram, probe if basis.may_be_deficient else np.empty(0), squares, probit
    )


def build_terms(specification: "NonlocalSpecification", design: NonlocalDesign) -> NonlocalTerms:
    data, kind = specification.data, KINDS[specification.prior]
    width, rows = design.columns.shape
    companions = _companions(data, design.columns[data.starts[:-1] + 1])
    return NonlocalTerms(
        rules=specification.model_prior.rules,
        kind=kind,
        gap=specification.gap,
        noise_scale=specification.noise_scale,
        dispersion_scale=specification.dispersion_scale,
        starts=data.starts + 1,
        term_of=np.append(-1, data.term_of_column),
        log_constant=log_constants(kind, np.diff(data.starts), specification.gap),
        fixed=np.flatnonzero(np.append(True, data.forced[data.term_of_column])),
        companion_starts=np.cumsum([0, *map(len, companions)]),
        companions=np.array([term for each in companions for term in each], np.int64),
        max_columns=min(width, rows - 1),
    )


def _companions(data: SelectionData, leading: Floats) -> list[list[int]]:
    """A term's parents; failing those, the term that it is most correlated with, if strongly.

    An interaction, or a difference of two like columns, may matter when neither part does alone.
    A non-local prior would then all but bar the way through the models between.
    """
    count, rows = leading.shape
    companions = [[parent for parent in each if not data.forced[parent]] for each in data.parents]
    leading = (leading * ~data.forced[:, np.newaxis]).astype(np.float32)
    for part in blocks(count, count // 8 + 1):
        likeness = np.abs(leading[part] @ leading.T) / (rows - 1)
        for term, row in zip(range(count)[part], likeness, strict=True):
            row[term] = 0.0
            if not companions[term] and row.max() > _PARTNER_CORRELATION:
                companions[term] = [int(row.argmax())]
    return companions
