"""``bm.clusters``: who belongs where, how surely, and how many clusters there are."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.optimize import linear_sum_assignment

from bayes_models import tables
from bayes_models.families.draws import (
    ComponentDraws,
    affordable_draws,
    draw_labels,
    mean_probabilities,
    row_blocks,
    weigh,
)
from bayes_models.families.simulation import for_averages
from bayes_models.mixtures import page, plots
from bayes_models.mixtures.data import Rows
from bayes_models.mixtures.notes import note_heaps, note_strays
from bayes_models.mixtures.posterior import packed, parameter_draws
from bayes_models.mixtures.prediction import (
    gathering,
    lasting_names,
    likeliest,
)
from bayes_models.mixtures.specification import MixtureSpecification
from inference.arguments import require_probability
from inference.arrays import Floats
from inference.decisions.draws import evenly_spaced
from inference.decisions.partitions import summary_partition
from inference.reporting.files import FilePath, write_whole
from inference.reporting.runs import Run
from inference.sampling.provenance import checked_specification

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Draws × rows of labels, for a summary partition.
_MOST_LABELS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Clusters:
    """The clusters of a mixture's rows. Everything by row is on the index of the data.

    Attributes
    ----------
    table
        For each row: its ``cluster``, its ``uncertainty`` and, under a t family, ``outlier_score``.
    probabilities
        Rows × clusters. Where the number is learned, a last column ``other`` adds up the
        components that come and go.
    components
        For each cluster: the ``rows`` given to it, and its ``weight`` with an interval.
    n_clusters
        The posterior probability of each number of components that hold a row.
    notes
        The families that were chosen, and any reason to distrust the result.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> model = bm.mixture_model(pd.DataFrame({"n": [0, 1, 2, 19, 24]}), [bm.Poisson("n")], 2)
    >>> bm.clusters(model, inference.sample(model, random_seed=1)).components["rows"].tolist()
    [3, 2]
    """

    table: pd.DataFrame
    probabilities: pd.DataFrame
    components: pd.DataFrame
    n_clusters: pd.Series
    notes: list[str]
    _fit: plots.Fit
    _prob: float
    _specification: MixtureSpecification
    _run: Run

    @property
    def labels(self) -> pd.Series:
        """The summary partition."""
        return self.table["cluster"]

    @property
    def uncertainty(self) -> pd.Series:
        """The probability that a row is not in the cluster of its label."""
        return self.table["uncertainty"]

    @property
    def outlier_scores(self) -> pd.Series | None:
        """From 0 for a typical row of its cluster to 1 for a far one; None without a t family."""
        return self.table.get("outlier_score")

    def plot_pairs(self, columns: Sequence[Hashable] | None = None) -> Any:
        """Scatter each pair of `columns` (by default the first five continuous ones) by cluster.

        Ellipses would hold 90% of a normal component. Returns the array of axes.
        """
        return plots.pairs(self._fit, self.labels, columns)

    def plot_density(
        self, column: Hashable | None = None, *, prob: float = 0.95, ax: "Axes | None" = None
    ) -> "Axes":
        """One column's data, its fitted density with a `prob` band, and each cluster's part."""
        return plots.density(self._fit, column, prob, ax)

    def plot_profiles(self, columns: Sequence[Hashable] | None = None) -> Any:
        """What each cluster's rows look like in `columns` (by default the first 30).

        Labels show as shares, and numbers as a median with 50% and 90% ranges. Returns the axes.
        """
        return plots.profiles(self._fit, columns)

    def plot_n_clusters(self, ax: "Axes | None" = None) -> "Axes":
        """The posterior of the number of clusters."""
        return plots.cluster_counts(self.n_clusters, ax)

    def to_html(self, path: FilePath, *, title: str | None = None) -> None:
        """Write the clusters as one self-contained page. It plots and lists single rows."""
        write_whole(path, page.clusters_page(self, title))

    def _lines(self) -> list[str]:
        likely = self.n_clusters[self.n_clusters >= 0.005]
        counts = tables.listing((f"{k} ({p:.2f})" for k, p in likely.items()), 8)
        found, mixing = self.labels.nunique(), self._specification.mixing
        number = f"Number of clusters (probability): {counts}."
        if mixing.kind == "fixed":  # "2 (1.00)" would read as evidence for 2
            number = f"The number of components, {mixing.bound}, was set beforehand."
        return [
            f"{len(self.table):,} rows in {found} cluster{'s' * (found > 1)}; "
            f"{(self.uncertainty > 0.1).sum():,} are under 90% sure of theirs.",
            number,
            *self.notes,
        ]

    def __repr__(self) -> str:
        return "\n".join([*self._lines(), self.components.to_string(float_format="%.3f")])

    def _repr_html_(self) -> str:
        return page.clusters_preview(self)


def clusters(
    model: pm.Model,
    post: xr.DataTree,
    *,
    loss: Literal["zero-one", "vi", "binder"] = "zero-one",
    prob: float = 0.95,
) -> Clusters:
    """Summarise a mixture's draws, from any sampler, as clusters of its rows.

    Parameters
    ----------
    model, post
        A model from `mixture_model`, and draws of it.
    loss
        What the labels minimise. "zero-one" gives each row its most probable component. "vi" and
        "binder" judge whole partitions, as ``inference.summary_partition`` does; a group that
        matches no component is named "extra 1" and so on.
    prob
        The probability of each interval.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> model = bm.mixture_model(pd.DataFrame({"n": [0, 1, 2, 19, 24]}), [bm.Poisson("n")], 2)
    >>> bm.clusters(model, inference.sample(model, random_seed=1)).labels.tolist()
    [0, 0, 0, 1, 1]
    """
    tables.require_choice("loss", loss, ["zero-one", "vi", "binder"])
    require_probability("prob", prob)
    specification = checked_specification(model, post, MixtureSpecification)
    data, mixing, rows = specification.data, specification.mixing, specification.data.rows
    posterior = post["posterior"].to_dataset()
    most = affordable_draws(len(rows.joint), rows.joint)
    variables = parameter_draws(rows, mixing, posterior, most)
    draws = packed(rows, variables)
    names = lasting_names(data, mixing, variables)
    if mixing.kind != "fixed":  # most of the work would go on components that hold no row
        draws = draws._replace(weights=draws.weights * (draws.weights * rows.counts.sum() > 1e-4))

    columns, matrix = gathering(names, draws.weights.shape[1])
    membership, scores = _membership(rows, draws, variables, matrix)
    probabilities = pd.DataFrame(membership, data.table.index, columns, copy=False)
    table = likeliest(probabilities, len(names))
    if loss != "zero-one":
        table = _partition(rows, draws, probabilities.iloc[:, : len(names)], loss)
    if scores is not None:
        table["outlier_score"] = scores

    weights = variables["weight"][:, list(names)]
    lower, upper = np.quantile(weights, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    components = pd.DataFrame(
        {"weight": weights.mean(axis=0), "lower": lower, "upper": upper},
        pd.Index(list(names.values()), name="cluster"),
    )
    sizes = pd.Series(rows.counts).groupby(table["cluster"].to_numpy(), sort=False).sum()
    components.insert(0, "rows", sizes.reindex(components.index, fill_value=0).astype(int))

    counts = posterior["n_clusters"] if "n_clusters" in posterior else _count_clusters(rows, draws)
    n_clusters = pd.Series(np.ravel(counts), name="n_clusters").value_counts(normalize=True)
    notes = [data.choice] if data.choice else []
    if mixing.kind == "sparse" and n_clusters.get(mixing.bound, 0) > 0.01:
        notes.append(
            f"All {mixing.bound} components are in use, so there may be more clusters: raise "
            '`max_components=`, or use components="dirichlet".'
        )
    unnamed = components["rows"].iloc[rows.classes :]
    if mixing.kind != "fixed":
        notes += note_strays(unnamed, rows.counts.sum())
    if len(components) > 1:
        notes += note_heaps(rows, table["cluster"], unnamed.index)
    run = Run.read(model, post)
    notes += run.notes
    kept = evenly_spaced(len(weights), plots.DRAWS)
    fit = plots.Fit(rows, {name: values[kept] for name, values in variables.items()}, names)
    n_clusters = n_clusters.sort_index().rename("probability")
    return Clusters(
        table, probabilities, components, n_clusters, notes, fit, prob, specification, run
    )


def _membership(
    rows: Rows, draws: ComponentDraws, variables: dict[str, Floats], matrix: Floats
) -> tuple[Floats, Floats | None]:
    """Rows × the columns of `matrix`; and outlier scores, which fewer draws are enough for."""
    kept = evenly_spaced(len(draws.weights), affordable_draws(10 * len(rows.joint)) // 10)
    scored = [{name: values[draw] for name, values in variables.items()} for draw in kept]
    if rows.take(np.arange(1)).joint.outlier_scores(scored[0]) is None:
        scored = []
    probabilities, scores = np.empty((len(rows.joint), len(matrix))), np.zeros(len(rows.joint))
    for some, part in row_blocks(for_averages(rows.joint, len(draws.weights))):
        shares = mean_probabilities(part, draws, rows.known[some])
        probabilities[some] = (matrix @ shares).T
        for draw in scored:
            each = np.asarray(part.outlier_scores(draw))
            scores[some] += np.einsum("rk,kr->r", each, shares) / len(scored)
    return probabilities, scores if scored else None


def _count_clusters(rows: Rows, draws: ComponentDraws) -> np.ndarray:
    """Draw labels for a sampler that summed them out, and count the components in use."""
    rng, used = np.random.default_rng(0), np.zeros(draws.weights.shape, bool)
    for block in weigh(rows.joint, draws, rows.known):
        shares = np.minimum(block.probabilities.transpose(0, 2, 1), 1)
        used[block.draws] |= rng.multinomial(rows.counts[block.rows].astype(int), shares).any(
            axis=1
        )
    return used.sum(axis=1)


def _partition(
    rows: Rows, draws: ComponentDraws, probabilities: pd.DataFrame, loss: Any
) -> pd.DataFrame:
    """The partition of least expected loss, its groups named after the components they match."""
    if not (rows.counts == 1).all():
        raise ValueError(f'loss="{loss}" is not for weighted rows, whose copies may lie apart.')
    draws = draws.thinned(int(np.clip(_MOST_LABELS // len(rows.joint), 20, 500)))
    rng = np.random.default_rng(0)
    labels = np.empty((len(draws.weights), len(rows.joint)), np.int16)
    for block in weigh(for_averages(rows.joint, len(labels)), draws, rows.known):
        labels[block.draws, block.rows] = draw_labels(block.probabilities, rng)
    groups = summary_partition(labels, loss).labels.to_numpy()
    overlap = probabilities.groupby(groups).sum().to_numpy()
    matched = dict(zip(*linear_sum_assignment(overlap, maximize=True), strict=True))
    extras = (f"extra {number}" for number in range(1, len(overlap) + 1))
    names = [
        probabilities.columns[matched[g]] if g in matched else next(extras)
        for g in range(len(overlap))
    ]
    place = np.array([matched.get(g, -1) for g in range(len(overlap))])[groups]
    right = np.where(place < 0, 0, probabilities.to_numpy()[np.arange(len(place)), place])
    table = {"cluster": pd.Index(names)[groups], "uncertainty": np.maximum(1 - right, 0)}
    return pd.DataFrame(table, probabilities.index)
