"""What the rows of each cluster or state are like, in words and as a table."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayes_models.families.circular.angles import gathered, wrap
from bayes_models.families.circular.family import BoundVonMises
from bayes_models.families.contract import BoundFamily
from bayes_models.families.joint import JointFamily
from bayes_models.families.levels import holds_levels
from inference.arrays import Floats, Ints
from inference.reporting.pages import Column
from inference.reporting.wording import listed, quoted, share, to_precision

MOST_GROUPS, MOST_COLUMNS = 12, 30
#: Of each group; the cells are those of all groups together.
_MOST_ROWS, _MOST_CELLS = 20_000, 10_000_000
_GROUPS_ACROSS, _MOST_TRAITS = 6, 3
#: A group stands out in a column if it is about this many standard deviations from the other rows.
_NOTABLE = 0.5
_FEWEST_FOR_SPREAD = 20
#: A column that is known in a smaller share of a group's rows counts for less, and is marked.
_MOSTLY_KNOWN = 0.5
_RANGE = (0.1, 0.5, 0.9)
_FAMILIES = {
    "Gaussian": "normal",
    "StudentT": "Student's t",
    "VonMises": "von Mises (directions)",
    "LatentGaussian": "normal, with ordered levels cut from it",
    "Categorical": "categories",
    "Cub": "ratings (CUB)",
}

#: From a group's values and weights, and what turns a gap from all rows into one from the others.
type Describe = Callable[[Floats, Floats, float], "Cell"]
type Kind = Literal["number", "level", "angle"]


class Cell(NamedTuple):
    """One group in one column: its typical value, its range, and how it differs from the rest."""

    typical: str = "–"
    detail: str = ""
    trait: str = ""
    contrast: float = 0.0


class Profile(NamedTuple):
    name: Hashable
    kind: Kind
    cells: list[Cell]


@dataclass(frozen=True, eq=False)
class Profiles:
    """`codes` gives each row's place in `groups`, or −1; `counts`, how many times it counts."""

    joint: JointFamily
    groups: Sequence[str]
    codes: Ints
    counts: Floats

    @cached_property
    def ranked(self) -> list[Profile]:
        """Each column's profile, those that differ most between the groups first."""
        rows, weights = self._sample()
        members = [np.flatnonzero(self.codes[rows] == code) for code in range(len(self.groups))]
        found = [
            _profile(part, place, part.values[rows, place], weights, members)
            for part in self.joint.parts
            for place in range(len(part.columns))
        ]
        sizes = [weights[each].sum() for each in members]
        return sorted(found, key=lambda each: -np.dot(sizes, [c.contrast**2 for c in each.cells]))

    def columns(self, *kinds: Kind, most: int) -> list[Hashable]:
        """The most telling columns of these kinds, in the model's order."""
        chosen = [each.name for each in self.ranked if each.kind in kinds][:most]
        return [name for name in self.joint.columns if name in chosen]

    def traits(self, code: int) -> str:
        cells = sorted((each.cells[code] for each in self.ranked), key=lambda cell: -cell.contrast)
        notable = [cell.trait for cell in cells[:_MOST_TRAITS] if cell.contrast >= _NOTABLE]
        return listed(notable) if notable else "no one column sets it apart"

    def tables(self) -> list[list[Column]]:
        """Columns down and groups across, in tables narrow enough to print."""
        shown = self.ranked[:MOST_COLUMNS]

        def column(code: int) -> Column:
            cells = [each.cells[code] for each in shown]
            typical, details = [c.typical for c in cells], [c.detail for c in cells]
            return Column(self.groups[code], typical, pd.Series(range(len(cells))), details)

        names = Column("Column", [str(each.name) for each in shown])
        codes = batched(range(len(self.groups)), _GROUPS_ACROSS)
        return [[names, *map(column, some)] for some in codes]

    def _sample(self) -> tuple[Ints, Floats]:
        """Some rows of each group, however small it is, weighted to stand for all of them."""
        most = min(_MOST_ROWS, _MOST_CELLS // len(self.joint.columns) // (len(self.groups) + 1))
        rng, rows, weights = np.random.default_rng(0), [], []
        for code in range(-1, len(self.groups)):
            own = np.flatnonzero((self.codes == code) & (self.counts > 0))
            rows.append(own if len(own) <= most else rng.choice(own, most, replace=False))
            weights.append(self.counts[rows[-1]] * max(len(own) / most, 1))
        return np.concatenate(rows), np.concatenate(weights)


def _profile(
    part: BoundFamily, place: int, values: Floats, weights: Floats, members: list[Ints]
) -> Profile:
    name, seen = part.columns[place], ~np.isnan(values)
    kind: Kind = "level" if holds_levels(part, place) else "number"
    kind = "angle" if isinstance(part, BoundVonMises) else kind
    if not seen.any():
        return Profile(name, kind, [Cell()] * len(members))
    reader = {"number": _numbers, "level": _levels, "angle": _angles}[kind]
    describe = reader(part, place, values[seen], weights[seen])
    cells = []
    for group in members:
        rows = group[seen[group]]
        # The gap from the other rows is that from all rows, over the others' share of them.
        others = 1 - weights[rows].sum() / weights[seen].sum()
        stretch = 1 / others if others > 1e-9 else 0.0
        cell = describe(values[rows], weights[rows], stretch) if len(rows) else Cell()
        if len(rows) and (known := weights[rows].sum() / weights[group].sum()) < _MOSTLY_KNOWN:
            cell = _mostly_blank(cell, known)
        cells.append(cell)
    return Profile(name, kind, cells)


def _mostly_blank(cell: Cell, known: float) -> Cell:
    """A few rows must not pass for their whole group."""
    return cell._replace(
        detail=f"{cell.detail} ({share(1 - known)} blank)".strip(),
        trait=f"{cell.trait} in the {share(known)} of rows that have it",
        contrast=cell.contrast * known / _MOSTLY_KNOWN,
    )


def _range(values: Floats, weights: Floats) -> Floats:
    return np.quantile(values, _RANGE, weights=weights, method="inverted_cdf")


def _numbers(part: BoundFamily, place: int, every: Floats, every_weight: Floats) -> Describe:
    """Groups are compared by their means and then their spreads, with far values drawn in."""
    ends = np.quantile(every, [0.005, 0.995], weights=every_weight, method="inverted_cdf")
    ends = ends if ends[0] < ends[1] else np.array([every.min(), every.max()])
    centre = np.average(every.clip(*ends), weights=every_weight)
    spread = np.sqrt(np.average((every.clip(*ends) - centre) ** 2, weights=every_weight))
    whole = not (every % 1).any() and np.abs(every).max() < 1e15
    name = quoted(part.columns[place])

    def describe(values: Floats, weights: Floats, stretch: float) -> Cell:
        low, middle, high = _range(values, weights)
        write = "{:z,.0f}".format if whole else to_precision(min(high - low or spread, spread))
        cell = Cell(write(middle), f"{write(low)} to {write(high)}")
        scores = (values.clip(*ends) - centre) / (spread or 1)
        gap = stretch * np.average(scores, weights=weights)
        if abs(gap) >= _NOTABLE:
            trait = f"{'high' if gap > 0 else 'low'} {name} (about {cell.typical})"
            return cell._replace(trait=trait, contrast=abs(gap))
        own = np.average(scores**2, weights=weights)
        others = own - stretch * (own - 1)
        if len(values) < _FEWEST_FOR_SPREAD or not spread:
            return cell
        ratio = np.log(max(own, 0.1) / max(others, 0.1)) / 2
        trait = f"{'widely varying' if ratio > 0 else 'middling'} {name} (mostly {cell.detail})"
        return cell._replace(trait=trait, contrast=abs(ratio))

    return describe


def _levels(part: BoundFamily, place: int, every: Floats, every_weight: Floats) -> Describe:
    overall = np.bincount(every.astype(np.int64), every_weight) / every_weight.sum()

    def level(code: np.intp) -> str:
        return str(np.asarray(part.decode(place, np.array([code], float)))[0]).removesuffix(".0")

    def describe(values: Floats, weights: Floats, stretch: float) -> Cell:
        shares = np.bincount(values.astype(np.int64), weights, len(overall))
        shares /= shares.sum()
        mode, marked = shares.argmax(), (shares - overall).argmax()
        gap = stretch * (shares[marked] - overall[marked])
        trait = (
            f"{quoted(part.columns[place])} = {level(marked)} ({share(shares[marked])}, "
            f"against {share(abs(round(shares[marked] - gap, 9)))} elsewhere)"
        )
        # A share's standard deviation is at most one half.
        return Cell(level(mode), f"{share(shares[mode])} of rows", trait, 2 * gap)

    return describe


def _angles(part: BoundFamily, place: int, every: Floats, every_weight: Floats) -> Describe:
    assert isinstance(part, BoundVonMises)
    turn, lowest = part.turn, part.lowest[place]
    write = "{:z.0f}°".format if turn == 360 else "{:z.2f}".format

    def resultant(values: Floats, weights: Floats) -> complex:
        return complex(np.average(np.exp(2j * np.pi * values / turn), weights=weights))

    overall = resultant(every, every_weight)
    spread = np.sqrt(max(1 - abs(overall) ** 2, 1e-12))

    def describe(values: Floats, weights: Floats, stretch: float) -> Cell:
        ends = _range(gathered(values, lowest, turn), weights)
        low, middle, high = map(write, wrap(ends, lowest, turn))
        gap = stretch * abs(resultant(values, weights) - overall) / spread
        name = quoted(part.columns[place])
        if ends[2] - ends[0] > turn / 2:
            return Cell("varies widely", "", f"{name} in no steady direction", min(gap, _NOTABLE))
        return Cell(middle, f"{low} to {high}", f"{name} near {middle}", gap)

    return describe


def family_facts(joint: JointFamily) -> dict[str, str]:
    """The columns and their distributions, for a page's account of the model."""
    kinds: dict[str, list[str]] = {}
    for settings in joint.settings:
        kind = _FAMILIES.get(settings["family"], settings["family"])
        if "covariance" in settings and len(settings["columns"]) > 1:
            kind += f", with the covariance pattern {settings['covariance']}"
        kinds.setdefault(kind, []).extend(map(quoted, settings["columns"]))
    facts = {"Columns": "; ".join(f"{listed(names)}: {kind}" for kind, names in kinds.items())}
    if blanks := sum(int(np.isnan(part.values).sum()) for part in joint.parts):
        part = share(blanks / len(joint) / len(joint.columns))
        facts["Blank cells"] = (
            f"{blanks:,} ({part}). The model assumes that being blank says nothing about a value, "
            "beyond what the other cells say."
        )
    return facts


def largest(groups: pd.DataFrame, most: int) -> pd.DataFrame:
    """The groups with the most ``rows``, in their own order."""
    return groups[groups["rows"].rank(method="first", ascending=False) <= most]
