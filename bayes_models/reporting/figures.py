"""The look of every plot, which ``inference.figures`` sets, and the room that labels take."""

import warnings
from collections.abc import Iterable

from inference.figures import AMBER as AMBER
from inference.figures import BLUE as BLUE
from inference.figures import FAINT as FAINT
from inference.figures import FONT_SIZE as FONT_SIZE
from inference.figures import GREEN as GREEN
from inference.figures import INK as INK
from inference.figures import MUTED as MUTED
from inference.figures import PALETTE as PALETTE
from inference.figures import RED as RED
from inference.figures import safe_label as safe_label
from inference.figures import styled_axes as styled_axes


def text_width(values: Iterable[object], width: int, size: float) -> float:
    """The inches that the widest of these labels takes, cut to `width` and set in `size` points."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=size)
    labels = sorted((safe_label(value, width) for value in values), key=len)[-10:]
    with warnings.catch_warnings(action="ignore"):  # about characters that the font lacks
        widths = [text_to_path.get_text_width_height_descent(s, font, False)[0] for s in labels]
    return max(widths) / 72
