"""One look for every figure."""

from typing import Any

import seaborn as sns

#: Colour maps for values with a sign, and for values without.
DIVERGING = "RdBu_r"
SEQUENTIAL = "viridis"

#: Matplotlib settings, for ``matplotlib.rc_context`` where the caller's own must stay untouched.
STYLE: dict[Any, Any] = {
    "figure.figsize": (7, 3.2),
    "figure.dpi": 110,
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def use_style() -> None:
    """Switch matplotlib to the book's colour-blind safe theme."""
    sns.set_theme("paper", "ticks", "colorblind", font_scale=1.1, rc=STYLE)
