"""The columns that linear models are computed in.

Each term's columns are made orthonormal, and orthogonal to its parents. Every allowed model spans
the same space as before, so no Bayes factor changes. But a product such as year × dose is no longer
nearly collinear with dose, and neither origins nor reference levels affect the rounding.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from bayes_models.selection.data import SelectionData
from inference.arrays import Floats, Ints
from inference.sampling.contract import frozen


@dataclass(frozen=True, eq=False)
class Basis:
    """Working columns, and the way back to the user's.

    Attributes
    ----------
    predictors
        Rows × columns, centred and of length 1; zero where a term cannot be estimated.
    gram
        The correlations of these columns and, last, the outcome.
    starts
        Term t has the columns ``starts[t]:starts[t + 1]``.
    to_user
        Turns coefficients of the standardised outcome on these columns into the user's.
    redundant
        The terms whose columns are collinear with each other or with their parents'.
    """

    predictors: Floats
    gram: Floats
    starts: Ints
    to_user: sparse.csr_array
    redundant: tuple[int, ...]

    @property
    def most_columns(self) -> int:
        """The size of the largest model that leaves a residual degree of freedom."""
        rows, columns = self.predictors.shape
        return min(columns, rows - 2)


def working_basis(data: SelectionData) -> Basis:
    rows, columns = data.predictors.shape
    length = np.sqrt(rows - 1)
    working = data.predictors / length
    cells = [(np.arange(columns), np.arange(columns), np.ones(columns))]
    redundant = []
    for term, parents in enumerate(data.parents):
        own = np.arange(data.starts[term], data.starts[term + 1])
        if len(own) == 1 and not parents:
            continue
        used = np.flatnonzero(np.isin(data.term_of_column, [*parents, term]))
        orthonormal, triangle = linalg.qr(data.predictors[:, used] / length, mode="economic")
        rounding = 1e-13 * (1 + np.abs(data.centres[used]) / data.scales[used])
        if len(used) >= rows or (np.abs(np.diag(triangle)) < rounding).any():
            redundant.append(term)
            working[:, own] = 0.0
            continue
        signs = np.sign(np.diag(triangle))[-len(own) :]
        working[:, own] = orthonormal[:, -len(own) :] * signs
        back = linalg.solve_triangular(triangle, np.eye(len(used))[:, -len(own) :]) * signs
        cells[0][2][own] = 0.0
        cells.append((np.repeat(used, len(own)), np.tile(own, len(used)), back.ravel()))
    user, source, weights = map(np.concatenate, zip(*cells, strict=True))
    weights *= data.outcome_scale / data.scales[user] / length
    gram = np.empty((columns + 1, columns + 1))
    np.matmul(working.T, working, out=gram[:-1, :-1])
    gram[-1] = gram[:, -1] = np.append(data.standard_outcome @ working / length, 1.0)
    to_user = sparse.csr_array((weights, (user, source)), (columns, columns))
    return Basis(frozen(working), gram, data.starts.copy(), to_user, tuple(redundant))
