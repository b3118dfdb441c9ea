"""Plots of a fitted mixture. They ask the families only for densities and simulations."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayes_models import tables
from bayes_models.families.contract import BoundFamily
from bayes_models.families.draws import weigh
from bayes_models.families.joint import JointFamily, own
from bayes_models.families.levels import holds_levels
from bayes_models.families.starts import sample_rows
from bayes_models.mixtures.data import Rows
from bayes_models.mixtures.posterior import packed
from inference.arguments import require_probability
from inference.arrays import Floats
from inference.figures import (
    BLUE,
    FAINT,
    FONT_SIZE,
    INK,
    MUTED,
    PALETTE,
    open_figure,
    safe_label,
    styled_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DRAWS = 400
_MOST_POINTS, _MOST_PAIRED, _MOST_PROFILES, _MOST_SHARES = 5000, 5, 30, 12
_MARKERS = "o^sDv"


class Fit(NamedTuple):
    """The rows, some relabelled draws, and the names of the components to show, by position."""

    rows: Rows
    variables: dict[str, Floats]
    names: dict[int, Hashable]

    def draw(self, number: int) -> dict[str, Floats]:
        return {name: values[number] for name, values in self.variables.items()}

    def locate(self, column: Hashable) -> tuple[BoundFamily, int]:
        for part in self.rows.joint.parts:
            if column in part.columns:
                return part, part.columns.index(column)
        modelled = tables.listing(map(repr, self.rows.joint.columns), 20)
        raise ValueError(f"The model has no column {column!r}. It has {modelled}.")

    def simulate(self, part: BoundFamily, each: int) -> Floats:
        """Components × simulations × columns, with the covariates of random rows."""
        rng, count = np.random.default_rng(0), len(self.variables["weight"])
        labels = np.repeat(list(self.names), each)
        rows = rng.choice(
            len(part.values), len(labels), p=self.rows.counts / self.rows.counts.sum()
        )
        blank = JointFamily((part.take(rows),)).blank()
        filled = [blank.fill(self.draw(d), labels, rng) for d in range(0, count, 1 + count // 50)]
        return np.concatenate([f.reshape(len(self.names), each, -1) for f in filled], axis=1)


def _colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def _grid(rows: int, columns: int, size: tuple[float, float], **options: Any) -> Any:
    axes = open_figure(size).subplots(rows, columns, squeeze=False, **options)
    for ax in axes.flat:
        styled_axes(ax)
    return axes


def _legend(place: Any, handles: list[Any], labels: Sequence[object], **options: Any) -> None:
    texts = [safe_label(label, 24) for label in labels]
    place.legend(handles, texts, frameon=False, fontsize=FONT_SIZE, **options)


def pairs(fit: Fit, labels: pd.Series, columns: Sequence[Hashable] | None) -> Any:
    joint = fit.rows.joint
    ellipsoids = {part: _mean_ellipsoids(fit, part) for part in joint.parts}
    if columns is None:
        continuous = [c for part in joint.parts if ellipsoids[part] for c in part.columns]
        columns = (continuous if len(continuous) > 1 else joint.columns)[:_MOST_PAIRED]
    if isinstance(columns, str) or len(columns) < 2:
        raise ValueError("A plot of pairs needs two columns or more: for one, use plot_density.")
    located, size = [fit.locate(column) for column in columns], len(columns) - 1
    shown = np.unique(sample_rows(fit.rows.counts, _MOST_POINTS, np.random.default_rng(0)))
    codes = pd.Index(list(fit.names.values())).get_indexer(labels.iloc[shown])
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, (len(columns), len(shown)))
    spread = [
        part.values[shown, place] + holds_levels(part, place) * shifts
        for (part, place), shifts in zip(located, jitter, strict=True)
    ]
    side = max(4.2, 1.9 * size)
    axes = _grid(size, size, (side + 1.2, side), sharex="col", sharey="row")
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.sqrt(stats.chi2.ppf(0.9, 2)) * np.array([np.cos(angles), np.sin(angles)])
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.set_visible(False)
            continue
        (part, x), (other, y) = located[column], located[row + 1]
        points, handles = np.array([spread[column], spread[row + 1]]), []
        style = {"s": np.clip(3000 / len(shown), 3, 12), "alpha": 0.6, "linewidths": 0}
        ax.scatter(*points[:, codes < 0], color=MUTED, **style)
        for number in range(len(fit.names)):
            marker, colour = _MARKERS[number // len(PALETTE) % len(_MARKERS)], _colour(number)
            handles.append(
                ax.scatter(*points[:, codes == number], c=colour, marker=marker, **style)
            )
            if part is other and (found := ellipsoids[part]) and (codes == number).sum() > 1:
                centre, scatter = found[0][number, [x, y]], found[1][number][np.ix_([x, y], [x, y])]
                outline = centre[:, np.newaxis] + np.linalg.cholesky(scatter) @ circle
                ax.plot(*outline, color=colour, linewidth=1.2)
        for axis, family, place in ((ax.xaxis, part, x), (ax.yaxis, other, y)):
            if holds_levels(family, place):
                levels = np.arange(np.nanmax(family.values[:, place]) + 1)
                levels = levels[:: 1 + len(levels) // _MOST_SHARES]
                axis.set_ticks(levels, _level_names(family, place, levels))
        if row == size - 1 and (holds_levels(part, x) or _has_long_ticks(ax)):
            ax.tick_params("x", labelrotation=45)
        ax.set_xlabel(safe_label(columns[column], 24) if row == size - 1 else "")
        ax.set_ylabel(safe_label(columns[row + 1], 24) if column == 0 else "")
    names = list(fit.names.values())
    _legend(
        axes[0, 0].figure, handles, names, loc="outside right upper", title="Cluster", markerscale=2
    )
    return axes


def _has_long_ticks(ax: "Axes") -> bool:
    """Matplotlib spaces the ticks of an x axis for labels of about four characters."""
    return max(map(len, ax.xaxis.get_major_formatter().format_ticks(list(ax.get_xticks())))) > 4


def _mean_ellipsoids(fit: Fit, part: BoundFamily) -> tuple[Floats, Floats] | None:
    count, shown = len(fit.variables["weight"]), list(fit.names)
    draws = range(0, count, 1 + count // (40 if len(part.columns) < 200 else 3))
    centres: Any = 0.0
    scatters: Any = 0.0
    total = np.zeros((len(shown), 1))
    for number in draws:
        if (found := part.ellipsoids(own(part, fit.draw(number)))) is None:
            return None
        # By weight, since a component that is empty in a draw has parameters from its prior.
        weight = fit.variables["weight"][number, shown, np.newaxis] + 1e-300
        centres, total = centres + weight * found[0][shown], total + weight
        scatters = scatters + weight[..., np.newaxis] * found[1][shown]
    return centres / total, scatters / total[..., np.newaxis]


def density(fit: Fit, column: Hashable | None, prob: float, ax: "Axes | None") -> "Axes":
    require_probability("prob", prob)
    column = fit.rows.joint.columns[0] if column is None else column
    part, place = fit.locate(column)
    seen = part.observed[:, place] & (fit.rows.counts > 0)
    values, counts = part.values[seen, place], fit.rows.counts[seen]
    discrete = not (fit.simulate(part, 5)[..., place] % 1).any()
    grid, edges = _points(values, discrete)
    total, parts = _marginal(fit, part, place, grid)

    ax = styled_axes(ax)
    heights = np.histogram(values, edges, weights=counts)[0] / counts.sum() / np.diff(edges)
    bars = ax.stairs(heights, edges, fill=True, color=FAINT)
    band = ax.fill_between(
        grid,
        *np.quantile(total, [(1 - prob) / 2, (1 + prob) / 2], axis=0),
        color=INK,
        alpha=0.2,
        lw=0,
    )
    marker = "o" if discrete and len(grid) <= 40 else ""
    lines = [
        ax.plot(grid, parts[k], color=_colour(number), lw=1.2, marker=marker, ms=3)[0]
        for number, k in enumerate(fit.names)
    ]
    (line,) = ax.plot(grid, total.mean(axis=0), color=INK, lw=1.4, ls="--", marker=marker, ms=3)
    if discrete and len(grid) <= 20:
        ax.set_xticks(grid, _level_names(part, place, grid))
    names = ["Data", f"Fit, {prob:.0%} band", *(f"Cluster {n}" for n in fit.names.values())]
    _legend(ax, [bars, (band, line), *lines], names, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel=safe_label(column, 60), ylabel="Probability" if discrete else "Density")
    ax.set_ylim(bottom=0)
    return ax


def _points(values: Floats, discrete: bool) -> tuple[Floats, Floats]:
    """Where to evaluate the density, and the histogram's edges. Far outliers are left off."""
    low, high = np.quantile(values, [0.01, 0.99])
    near = values[np.abs(values - (low + high) / 2) <= 1.5 * (high - low)]
    near = near if len(np.unique(near)) > 1 else values
    low, high = near.min(), near.max()
    if discrete:
        step = 1 + (high - low) // 100
        return np.arange(low, high + 1, step), np.arange(low - 0.5, high + step + 0.5, step)
    margin, bins = 0.05 * (high - low), int(np.clip(2 * np.sqrt(len(near)), 10, 80))
    start = low if 0 < low <= margin else low - margin  # a positive family may have no density at 0
    # Each bar covers equally many steps of a rounded column, or the bars would form a comb.
    step = np.quantile(np.diff(np.unique(near)), 0.25, method="lower")
    width = step * np.ceil((high - low) / bins / step)
    edges = low - step / 2 + width * np.arange((high - low + step / 2) // width + 2)
    return np.linspace(start, high + margin, 240), edges


def _marginal(fit: Fit, part: BoundFamily, place: int, grid: Floats) -> tuple[Floats, Floats]:
    """Draws × points of one column's density, and the mean part of each component in it."""
    people = np.zeros(1, np.int64)
    if part.covariates:
        people = sample_rows(fit.rows.counts, 200, np.random.default_rng(0))
    cells = np.full((len(people) * len(grid), len(part.columns)), np.nan)
    cells[:, place] = np.tile(grid, len(people))
    joint = JointFamily((part.take(np.repeat(people, len(grid))),)).with_values(cells)
    draws = packed(fit.rows._replace(joint=joint), fit.variables)
    total = np.empty((len(draws.weights), len(cells)))
    parts = np.zeros((draws.weights.shape[1], len(cells)))
    for block in weigh(joint, draws):
        total[block.draws, block.rows] = shares = np.exp(block.log_density)
        parts[:, block.rows] += np.einsum("dkr,dr->kr", block.probabilities, shares) / len(total)
    total, parts = (x.reshape(len(x), len(people), -1).mean(axis=1) for x in (total, parts))
    return total, parts


def _level_names(part: BoundFamily, place: int, levels: Floats) -> list[str]:
    return [safe_label(str(x).removesuffix(".0"), 14) for x in part.decode(place, levels)]


def profiles(fit: Fit, columns: Sequence[Hashable] | None) -> Any:
    from matplotlib import colormaps

    columns = [columns] if isinstance(columns, str) else columns
    columns = columns or fit.rows.joint.columns[:_MOST_PROFILES]
    located = [fit.locate(column) for column in columns]
    simulated = {part: fit.simulate(part, 100) for part in dict(located)}
    across, places = min(len(columns), 4), np.arange(len(fit.names))
    down = -(-len(columns) // across)
    size = 1.2 + 2.3 * across, down * (1.1 + 0.22 * len(places))
    axes = _grid(down, across, size, sharey=True)
    for ax, column, (part, place) in zip(axes.flat, columns, located, strict=False):
        values = simulated[part][..., place]
        levels = np.unique(values)
        ax.set_title(safe_label(column, 28), fontsize=FONT_SIZE + 1, color=INK, loc="left")
        if len(levels) <= _MOST_SHARES:
            shares = (values[..., np.newaxis] == levels).mean(axis=1).T
            colours = colormaps["Blues"](np.linspace(0.15, 0.95, len(levels)))
            bars = [
                ax.barh(places, share, left=left, color=colour, edgecolor="white", lw=0.5)
                for share, left, colour in zip(
                    shares, shares.cumsum(0) - shares, colours, strict=True
                )
            ]
            names = _level_names(part, place, levels)
            ax.legend(
                *(bars, names),
                **{"loc": "upper left", "bbox_to_anchor": (0, 0), "borderpad": 0, "frameon": False},
                **{"fontsize": FONT_SIZE - 2, "handlelength": 0.8, "handletextpad": 0.3},
                **{"columnspacing": 0.7, "ncols": max(1, 36 // (4 + max(map(len, names))))},
            )
            ax.set(xlim=(0, 1), xticks=[])
        else:
            low, left, middle, right, high = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95], 1)
            inks = [_colour(number) for number in range(len(places))]
            ax.hlines(places, low, high, inks, lw=1)
            ax.hlines(places, left, right, inks, lw=4)
            ax.scatter(middle, places, s=22, c="white", edgecolors=inks, zorder=3)
            ax.locator_params("x", nbins=4)
    for ax in axes.flat[len(columns) :]:
        ax.set_visible(False)
    weights = fit.variables["weight"].mean(axis=0)
    names = [f"{safe_label(name, 16)} ({weights[k]:.0%})" for k, name in fit.names.items()]
    axes[0, 0].set_yticks(places, names)
    axes[0, 0].set_ylim(len(places) - 0.4, -0.6)
    for ax in axes[:, 0]:
        ax.set_ylabel("Cluster")
    return axes


def cluster_counts(probabilities: pd.Series, ax: "Axes | None") -> "Axes":
    from matplotlib.ticker import MaxNLocator

    ax = styled_axes(ax, (5.0, 3.2))
    counts = probabilities.index
    ax.bar(counts, probabilities, color=BLUE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Number of clusters", ylabel="Posterior probability")
    ax.set_xlim(max(counts.min() - 1.6, 0.4), counts.max() + 1.6)
    return ax
