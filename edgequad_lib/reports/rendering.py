"""Filling the report's Jinja templates, each with the escaping that its format needs."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import jinja2

from edgequad_lib.reports.formats import latex_text

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("edgequad_lib.reports", "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def render_html(template: str, **facts: Any) -> str:
    """Fill a page. A value stays text, unless the template marks it ``safe``."""
    return _TEMPLATES.overlay(autoescape=True).get_template(template).render(facts)


def render_latex(template: str, **facts: Any) -> str:
    """Fill a LaTeX file. A value stays text, unless the template marks it ``safe``.

    LaTeX needs its braces, so a value is written ``<<value>>``, and a statement follows ``%%``.
    """
    latex = _TEMPLATES.overlay(
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
        line_statement_prefix="%%",
        finalize=lambda value: value if hasattr(value, "__html__") else latex_text(value),
    )
    return latex.get_template(template).render(facts)


def render_prose(template: str, filters: Mapping[str, Callable[..., Any]], **facts: Any) -> str:
    """Fill a template of plain paragraphs, in which a statement follows ``%``.

    A heading, which follows ``##``, begins a paragraph and is not shown. A paragraph's lines are
    joined, without a space before punctuation that begins a line.
    """
    prose = _TEMPLATES.overlay(line_statement_prefix="%", finalize=_in_a_sentence)
    prose.filters = {**prose.filters, **filters}
    paragraphs = re.split(r"(?m)^## .*", prose.get_template(template).render(facts))
    joined = (" ".join(re.sub(r"\s*\n *(?=[.,;:)])", "", one).split()) for one in paragraphs)
    return "\n\n".join(filter(None, joined))


def _in_a_sentence(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else " ".join(str(value).split())
