"""The result of ``inference.compare`` and ``inference.grid``."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import special

from inference.arrays import Floats
from inference.comparison import averaging, page, plots
from inference.comparison.scores import Scores
from inference.comparison.standing import WEAK, standing
from inference.comparison.table import RANKING, full_name, name_list, tabulate
from inference.reporting.files import FilePath, write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Fitted = tuple[pm.Model, xr.DataTree]

#: Models with less weight than this are left out of an average.
_NEGLIGIBLE = 1e-4
_SHOWN = [
    "elpd",
    "elpd_difference",
    "difference_error",
    "stacking_weight",
    "log_evidence",
    "log_relative_evidence",
    "evidence_error",
    "probability",
    "bic",
    "icl",
]
_NAMES = {"loo": "LOO", "evidence": "evidence", "bic": "BIC", "icl": "ICL"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Models of the same data, side by side.

    Attributes
    ----------
    table
        A row for each model, best first. docs/comparison.md lists the columns.
    by
        The criterion that ranks them.
    fits
        Each ``(model, post)``, by its label in the table.
    scores
        Each model's ``.loo``, ``.evidence`` and ``.maximum`` in full, by label.
    notes
        Why a figure is missing, or not to be trusted.
    failures
        In a grid, the error of each setting that could not be fitted.

    Examples
    --------
    >>> import bayes_models as bm, pandas as pd
    >>> table = pd.DataFrame({"n": [0, 1, 2, 1, 3, 19, 24, 22, 21]})
    >>> found = bm.grid(table, [bm.Poisson("n")], components=[1, 2], criteria="bic", random_seed=1)
    >>> found.table["parameters"].astype(int).to_dict()
    {2: 3, 1: 1}
    """

    table: pd.DataFrame
    by: str
    fits: dict[Hashable, Fitted]
    scores: dict[Hashable, Scores]
    notes: list[str]
    failures: dict[Hashable, Exception] = field(default_factory=dict)

    @property
    def best(self) -> Hashable:
        """The label of the first row."""
        return self.table.index[:1].tolist()[0]

    @property
    def best_fit(self) -> Fitted:
        """Its ``(model, post)``."""
        return self.fits[self.best]

    @property
    def verdict(self) -> str:
        """The best model by each criterion, and the others that are too close to tell from it."""
        return "\n".join(self._verdict(by) for by in self._criteria())

    def weights(self, by: str | None = None) -> pd.Series:
        """Stacking weights for "loo", probabilities for "evidence", or exp(−BIC / 2) normalised.

        By default they are those of the criterion that ranks the table.
        """
        by = self._criterion(by)
        if by in ("loo", "evidence"):
            weights = self.table["stacking_weight" if by == "loo" else "probability"]
            return weights.fillna(0.0).rename("weight")
        scores = special.softmax(-self.table[by].fillna(np.inf).to_numpy() / 2)
        return pd.Series(scores, self.table.index, name="weight")

    def average(
        self, function: Callable[[pm.Model, xr.DataTree], Any], by: str | None = None
    ) -> Any:
        """The mean of ``function(model, post)``, a number or array, under `weights`."""
        fits, weights = self._weighted(by)
        return sum(weight * function(*fit) for fit, weight in zip(fits, weights, strict=True))

    def predict(
        self, new_data: pd.DataFrame, by: str | None = None, **options: Any
    ) -> pd.DataFrame:
        """The means and densities of ``bm.predict`` for new rows, averaged under `weights`."""
        return averaging.average_predictions(*self._weighted(by), new_data, options)

    def co_clustering(self, by: str | None = None) -> pd.DataFrame:
        """The probability that each pair of rows shares a cluster or state, under `weights`."""
        return averaging.average_co_clustering(*self._weighted(by))

    def plot(self, by: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """One criterion for every model; for a grid, as lines along its first axis."""
        first = self.table.index.get_level_values(0)
        along = first.name != "model" and first.dtype.kind in "iuf" and first.nunique() > 1
        return (plots.plot_grid if along else plots.plot_ranking)(
            self.table, self._criterion(by), ax
        )

    def to_html(self, path: FilePath, *, title: str | None = None) -> None:
        """Write the comparison as one self-contained page, for a reader who is no statistician."""
        write_whole(path, page.comparison_page(self, title))

    def _criteria(self) -> list[str]:
        present = [by for by, (column, _) in RANKING.items() if column in self.table]
        return sorted(present, key=lambda by: by != self.by)

    def _criterion(self, by: str | None) -> str:
        if by not in (None, *self._criteria()):
            raise ValueError(f"`by=` must be one of {self._criteria()} here, not {by!r}.")
        return by or self.by

    def _weighted(self, by: str | None) -> tuple[list[Fitted], Floats]:
        weights = self.weights(by)
        weights = weights[weights > _NEGLIGIBLE]
        return [self.fits[label] for label in weights.index], (weights / weights.sum()).to_numpy()

    def _verdict(self, by: str) -> str:
        own = standing(self.table, by)
        nearness = (
            "Within the error of it" if by in ("loo", "evidence") else f"Within {WEAK:g} of it"
        )
        doubt = "" if own.trusted.iloc[0] else " (unreliable: see the notes)"
        among = f" of the {len(own.order)} that have it" if len(own.order) < len(self.table) else ""
        axes = self.table.index.names
        line = f"Best by {_NAMES[by]}{among}: {full_name(own.order[0], axes)}{doubt}."
        return f"{line} {nearness}: {name_list(own.rivals, axes)}." if len(own.rivals) else line

    def _shown(self) -> pd.DataFrame:
        return self.table.filter(_SHOWN)

    def __repr__(self) -> str:
        table = self._shown().to_string(float_format="%.2f", na_rep="", sparsify=False, max_rows=40)
        return "\n".join([self.verdict, table, *self.notes])

    def _repr_html_(self) -> str:
        return page.comparison_preview(self)


def ranked(
    fits: dict[Hashable, Fitted],
    scores: Mapping[Hashable, Scores],
    index: pd.Index,
    preferred: list[str],
) -> Comparison:
    """Ranked by the first `preferred` criterion that any model has."""
    table, notes = tabulate(scores, index)
    by = next((by for by in preferred if RANKING[by][0] in table), None)
    if by is None:
        wanted = " or ".join(_NAMES[by] for by in preferred)
        reason = " ".join(notes) or "BIC and ICL are for mixtures and hidden Markov models."
        raise ValueError(f"These models cannot be ranked by {wanted}. {reason}")
    column, sign = RANKING[by]
    table = table.sort_values(column, ascending=sign < 0, kind="stable")
    return Comparison(table, by, fits, dict(scores), notes)
