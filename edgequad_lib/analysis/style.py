"""One look for every figure, and figures that need no window."""

import io
import math
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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


class Canvas(Figure):
    """A figure that pyplot does not know, so that it is neither shown twice nor kept open.

    A notebook shows it when it is a cell's last value, under a title that serves as its caption.
    """

    @property
    def caption(self) -> str:
        """The title, on one line."""
        return " ".join(self.get_suptitle().split())

    def set_caption(self, caption: str) -> None:
        """Set the title, and make room for its lines."""
        title = textwrap.fill(caption, 90, break_on_hyphens=False)
        more_lines = title.count("\n") - self.get_suptitle().count("\n")
        self.set_figheight(self.get_figheight() + 0.16 * more_lines)
        self.suptitle(title, fontsize=9.5, parse_math=False)

    def file(self, kind: str) -> bytes:
        """Return a ``png``, ``svg`` or ``pdf`` file for a paper, the same bytes every time.

        A paper sets its own caption, so of the title, only the mark of simulated data remains.
        """
        self._lay_out()
        title = self.get_suptitle()
        texts = [text for text in self.texts if text.get_text() == title]
        for text in texts:
            text.set_text("Simulated data" if "Simulated data" in self.caption else "")
            text.set_visible(bool(text.get_text()))
        try:
            return self._saved(kind, dpi=300 if kind != "svg" else 150)
        finally:
            for text in texts:
                text.set(text=title, visible=True)

    def png(self) -> bytes:
        """Return the content of a PNG file for a screen, with the title."""
        self._lay_out()
        return self._saved("png", self.dpi)

    _repr_png_ = png

    def _lay_out(self) -> None:
        """Place the panels. That takes half the time of a drawing, and once is enough."""
        if engine := self.get_layout_engine():
            engine.execute(self)
        self.set_layout_engine("none")

    def _saved(self, kind: str, dpi: float) -> bytes:
        undated = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
        content = io.BytesIO()
        # Journals ask for TrueType fonts (type 42) in a PDF. The tight box cuts off no label.
        with mpl.rc_context({"svg.hashsalt": "edgequad", "pdf.fonttype": 42}):
            self.savefig(content, format=kind, dpi=dpi, bbox_inches="tight", metadata=undated[kind])
        return content.getvalue()


@contextmanager
def panels(
    count: int, title: str, *, columns: int = 3, height: float = 2.9, **sharing: Any
) -> Iterator[tuple[Canvas, list[Axes]]]:
    """Yield a figure in the book's style and its panels, leaving the caller's settings alone.

    Text that is drawn within is never read as mathematics, so a class may be called ``$x$``.
    """
    with mpl.rc_context():
        use_style()
        mpl.rcParams["text.parse_math"] = False
        columns = 2 if count == columns + 1 == 4 else min(columns, count)  # no panel stands alone
        rows = math.ceil(count / columns)
        figure = Canvas(figsize=(7, rows * height + 0.3))
        axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
        for unused in axes[count:]:
            unused.remove()
        figure.set_caption(title)
        yield figure, axes[:count]


def wrapped(text: str, width: int = 32) -> str:
    """Break a label into lines, at its spaces and commas, so that no number is cut in two."""
    spaced = ", ".join(part.strip() for part in text.split(","))
    return textwrap.fill(spaced, width, break_on_hyphens=False, break_long_words=False)
