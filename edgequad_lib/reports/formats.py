"""Numbers and lists as text, and tables as HTML, Markdown and LaTeX. A user's text stays text."""

import html
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.evaluation.statistics import Estimate, bounded

#: Stands for a score that is undefined, or a setting that does not apply.
BLANK = "–"
NOT_RUN = "not run"
#: A LaTeX table with more columns than this has its headings broken into lines.
_WIDE = 7
# pandas has a LaTeX escape too, but it passes over brackets, <, > and |.
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # they would extend a row's \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
    "²": r"$^2$",
    "×": r"$\times$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
}
_CSS = (
    ".edgequad-table{font-size:0.82em;margin:1em 0}"
    ".edgequad-table>div{overflow-x:auto}"
    ".edgequad-table table{border-collapse:collapse;margin:0 0 0.5em!important;line-height:1.35}"
    ".edgequad-table :is(td,th){padding:0.25em 0.55em;text-align:left;vertical-align:top}"
    ".edgequad-table thead{border-bottom:1px solid}"
    ".edgequad-table tbody tr:nth-child(even){background:#8881}"
    # The first column stays in sight while a wide table is scrolled.
    ".edgequad-table tr>:first-child{position:sticky;left:0;min-width:6em;"
    "background:var(--pst-color-background,var(--jp-layout-color0,Canvas))}"
    ".edgequad-table .figure-cell{white-space:nowrap}"
    ".edgequad-table .absent{white-space:nowrap;font-style:italic;opacity:0.65}"
)


def number(value: float, scale: float = 100, digits: int = 1, sign: str = "") -> str:
    """Write a fraction in percent, with a true minus sign.

    Examples
    --------
    >>> number(0.7234), number(-0.012), number(0.012, sign="+")
    ('72.3', '−1.2', '+1.2')
    """
    if pd.isna(value):
        return BLANK
    return f"{round(scale * value, digits) + 0:{sign}.{digits}f}".replace("-", "−")


def interval(estimate: Estimate, sign: str = "+", scale: float = 100, digits: int = 1) -> str:
    """Write an estimate as ``+1.2 (−0.5 to +2.9)``."""
    mean, low, high = (number(value, scale, digits, sign) for value in estimate[:3])
    return mean if np.isnan(estimate.low) else f"{mean} ({low} to {high})"


def p_value(p: float) -> str:
    """Write a p-value to three decimals."""
    return "< 0.001" if p < 0.001 else number(p, 1, 3)


def span(values: Any) -> str:
    """Write whole numbers as ``5``, or as ``3 to 5``."""
    low, high = int(min(values)), int(max(values))
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def counted(values: Any, noun: str) -> str:
    """Write one or more counts as ``1 seed``, or as ``3 to 5 seeds``."""
    values = np.atleast_1d(values)
    return f"{span(values)} {noun}{'' if max(values) == 1 else 's'}"


def listed(items: Iterable[object], last_word: str = "and") -> str:
    """Write the different items as ``a, b and c``."""
    *others, last = dict.fromkeys(map(str, items))
    return f"{', '.join(others)} {last_word} {last}" if others else last


@dataclass(frozen=True)
class Metric:
    """How a report writes one kind of score.

    Attributes
    ----------
    scale : float
        100 for a score that is given in percent.
    digits : int, optional
        Decimals. A score in the target's own unit has none set, and gets three significant digits.
    least, greatest : float
        The values that the score can take.
    chance : float, optional
        The score of a guess, if that is the same in every cohort.
    """

    name: str
    scale: float = 100
    digits: int | None = 1
    least: float = 0
    greatest: float = 1
    chance: float | None = None

    @property
    def label(self) -> str:
        """The name and the unit, for an axis."""
        return f"{self.name} (%)" if self.scale == 100 else self.name

    def text(self, value: float) -> str:
        """Write one score."""
        return number(value, self.scale, self.digits_for(value))

    def with_unit(self, value: float) -> str:
        """Write one score for a sentence, with its percent sign if it has one."""
        return self.text(value) + ("%" if self.scale == 100 else "")

    def mean_sd(self, mean: float, sd: float) -> str:
        """Write ``72.4 ± 3.2``, or the mean alone if there is no standard deviation."""
        spread = "" if pd.isna(sd) else f" ± {number(sd, self.scale, self.digits_for(mean))}"
        return self.text(mean) + spread

    def limits(self, low: float, high: float) -> str:
        """Write the interval of a score as ``68.1 to 76.7``."""
        ends = (number(end, self.scale, self.digits_for(high)) for end in (low, high))
        return BLANK if pd.isna(low) else " to ".join(ends)

    def gap(self, estimate: Estimate) -> str:
        """Write a difference between two scores, with its interval."""
        return interval(estimate, "+", self.scale, self.digits_for(*estimate[:3]))

    def within_limits(self, estimate: Estimate) -> Estimate:
        """Turn a score's symmetric interval into one that holds only values that it can take."""
        if np.isfinite(self.greatest - self.least):
            return bounded(estimate, self.least, self.greatest)
        return self.clipped(estimate)

    def clipped(self, estimate: Estimate, difference: bool = False) -> Estimate:
        """Cut an interval back to the values that a score, or a difference of two, can take."""
        reach = self.greatest - self.least
        bounds = (-reach, reach) if difference else (self.least, self.greatest)
        low, high = np.clip([estimate.low, estimate.high], *bounds)
        return estimate._replace(low=float(low), high=float(high))

    def digits_for(self, *values: float) -> int:
        """Return the decimals with which these scores are written."""
        if self.digits is not None:
            return self.digits
        largest = max((abs(value) for value in values if np.isfinite(value)), default=0)
        return max(0, 2 - int(np.floor(np.log10(largest)))) if largest else 2


METRICS = {
    "auc": Metric("AUC", chance=0.5),
    "accuracy": Metric("accuracy"),
    "balanced_accuracy": Metric("balanced accuracy"),
    "sensitivity": Metric("sensitivity"),
    "specificity": Metric("specificity"),
    "precision": Metric("precision"),
    "f1": Metric("F1"),
    "brier": Metric("Brier score", scale=1, digits=3, greatest=2),
    "mae": Metric("MAE", scale=1, digits=None, greatest=np.inf),
    "r": Metric("r", scale=1, digits=2, least=-1, chance=0),
    "r2": Metric("R²", scale=1, digits=2, least=-np.inf),
}


def latex_text(text: object) -> str:
    """Escape text for LaTeX, on one line."""
    return "".join(_LATEX.get(character, character) for character in _one_line(text))


def markdown_text(text: object) -> str:
    """Escape text for Markdown, on one line."""
    return re.sub(r"([\\`*_{}\[\]<>|$&~#!])", r"\\\1", _one_line(text))


def _one_line(text: object) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())


@dataclass(frozen=True, eq=False)
class Table:
    """Cells of text under a caption. A notebook shows it as HTML.

    Attributes
    ----------
    cells : DataFrame
        Its index is not shown. Its columns may have two levels.
    marked : str, optional
        A cell with this text is bold in a page.
    """

    cells: pd.DataFrame
    caption: str
    marked: str | None = None

    def html(self) -> str:
        """Return a ``table`` element, which MathJax leaves alone, and its caption."""
        cells = self.cells.map(_html_cell).rename(columns=lambda name: html.escape(str(name)))
        if self.marked is not None:
            cell = _html_cell(self.marked)
            cells = cells.replace(cell, f"<strong>{cell}</strong>")
        table = cells.to_html(index=False, escape=False, border=0, justify="left")
        return (
            f'<div class="edgequad-table tex2jax_ignore mathjax_ignore"><style>{_CSS}</style>'
            f'<div tabindex="0">{table}</div><p>{html.escape(self.caption)}</p></div>'
        )

    _repr_html_ = html

    def markdown(self) -> str:
        """Return a pipe table, and its caption."""
        table = self._escaped(markdown_text).to_markdown(index=False, disable_numparse=True)
        return f"{table}\n\n{markdown_text(self.caption)}\n"

    def tabular(self) -> str:
        """Return a LaTeX ``tabular`` environment, which needs the ``booktabs`` package."""
        cells = self._escaped(latex_text)
        if len(cells.columns) > _WIDE:  # a word to a line, so that the table need not shrink much
            lines = [r"\\".join(name.split()) for name in cells.columns]
            cells.columns = pd.Index([rf"\shortstack[l]{{{name}}}" for name in lines])
        return cells.style.hide().to_latex(hrules=True)

    def latex(self) -> str:
        """Return a LaTeX ``table`` environment, with the caption."""
        caption = rf"\caption{{{latex_text(self.caption)}}}"
        return f"\\begin{{table}}\n\\centering\\small\n{caption}\n{self.tabular()}\\end{{table}}\n"

    def __repr__(self) -> str:
        return f"{self.cells.to_string(index=False)}\n\n{self.caption}"

    def _escaped(self, escape: Callable[[object], str]) -> pd.DataFrame:
        """Escape the cells, and give each column a name of one level."""
        names = [" ".join(map(str, c)) if isinstance(c, tuple) else c for c in self.cells.columns]
        cells = self.cells.map(escape).reset_index(drop=True)
        return cells.set_axis(list(map(escape, names)), axis="columns")


def _html_cell(cell: object) -> str:
    text = html.escape(str(cell))
    if cell == NOT_RUN:
        return f'<span class="absent">{text}</span>'
    # A number, with its spread or interval, is not broken across lines.
    figures = re.fullmatch(r"([-−+\d.,±%()\[\] ]|to|of|&lt;|splits?|sites?)+", text)
    return f'<span class="figure-cell">{text}</span>' if figures else text
