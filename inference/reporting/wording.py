"""Counts, lists, chances and measurements, as a reader who is no statistician would write them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

MOST_NAMES = 12
#: A row's cluster or state counts as sure from this probability.
SURE = 0.9

#: A heading and its text.
type Caution = tuple[str, str]


class Answer(NamedTuple):
    """What a report opens with: what the reader must know first, the result, and how sure it is."""

    cautions: list[Caution]
    headline: str
    findings: list[str]

    @property
    def paragraphs(self) -> list[str]:
        return [*map(" ".join, self.cautions), self.headline, *self.findings]


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def listed(names: Sequence[str], most: int = MOST_NAMES) -> str:
    """Join names, with semicolons if they hold commas of their own."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    separator = "; " if any("," in name for name in names[:most]) else ", "
    return " and ".join(filter(None, [separator.join(shown[:-1]), shown[-1]]))


def quoted(name: object) -> str:
    return f"“{name}”"


def chance(probability: float) -> str:
    """Draws never prove certainty, and 94.96% must not be shown as 95%."""
    if probability > 0.999:
        return ">99.9%"
    return "<0.1%" if probability < 0.001 else f"{math.floor(probability * 1000 + 1e-9) / 10:.1f}%"


def share(part: float) -> str:
    """A whole percentage, which is 0% only for none and 100% only for all."""
    return "<1%" if 0 < part < 0.01 else ">99%" if 0.99 < part < 1 else f"{part:.0%}"


def to_precision(spread: float) -> Callable[[float], str]:
    """Write numbers to the digit that gives `spread` two significant figures."""
    if not 0 < spread < math.inf:
        return "{:z,.6g}".format
    decimals = 1 - math.floor(math.log10(spread))
    if abs(decimals) <= 7:
        return lambda value: f"{value:z,.{max(decimals, 0)}f}"

    def scientific(value: float) -> str:
        digits = decimals + math.floor(math.log10(abs(value) or spread))
        return f"{value:.{min(max(digits, 0), 15)}e}" if value else "0"

    return scientific
