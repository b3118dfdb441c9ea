"""Self-contained HTML pages.

A model's template extends ``page.html``, which holds the style and the script, and imports the
``table`` and ``figure`` macros from ``parts.html``. Every value is escaped.
"""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LIBRARIES = ("bayes-models", "pymc", "arviz", "numpy", "numba")


@dataclass(frozen=True)
class Column:
    """A column of a page's table.

    Attributes
    ----------
    cells
        The text to show.
    order
        What to sort by. A column without it holds words, and sorts by them.
    details
        Smaller text for beneath each cell, such as an interval.
    """

    heading: str
    cells: Sequence[str]
    order: pd.Series | None = None
    details: Sequence[str] | None = None

    @property
    def places(self) -> list[str]:
        """Ranks stand in for the sort values, as they are short and exact. Missing ones are ""."""
        if self.order is None:
            return []
        ranks = self.order.astype(float).rank(method="dense")
        return ["" if pd.isna(rank) else str(int(rank)) for rank in ranks]


def render(package: str, template: str, **context: Any) -> str:
    """Fill a template from the ``templates`` folder of `package`."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(package), jinja2.PackageLoader("bayes_models.reporting")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    versions = {"Python": python_version()} | {name: version(name) for name in _LIBRARIES}
    return environment.get_template(template).render(versions=versions, **context)


def embedded_plot(
    draw: Callable[["Axes"], object],
    size: tuple[float, float],
    left: float = 0.75,
    right: float = 0.2,
) -> str:
    """Draw on fresh axes and return the plot as an SVG data address. Lengths are in inches.

    The margins are fixed because automatic layout draws everything twice. Neither pyplot nor the
    user's Matplotlib settings take part.
    """
    import matplotlib.style
    from matplotlib.figure import Figure

    width, height = size
    settings = {"svg.fonttype": "none", "svg.hashsalt": "bayes-models"}
    svg = io.BytesIO()
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size)
        bottom, top = 0.55, 0.35
        extent = (1 - (left + right) / width, 1 - (bottom + top) / height)
        draw(figure.add_axes((left / width, bottom / height, *extent)))
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", dpi=150, metadata=metadata)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
