"""A run's report: one page that needs no other file, and its parts in the forms a paper needs."""

import base64
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from edgequad_lib.analysis.style import Canvas
from edgequad_lib.experiments.runs import Run
from edgequad_lib.files import WRITTEN, write_files, written_in
from edgequad_lib.migrations import UNLISTED_REPORT_FILES
from edgequad_lib.reports.comparisons import compare
from edgequad_lib.reports.configurations import Study, data_line
from edgequad_lib.reports.external import external_findings
from edgequad_lib.reports.findings import findings, held_out_cohorts, leading, main_study
from edgequad_lib.reports.formats import Table, latex_text, markdown_text
from edgequad_lib.reports.methods_text import methods_paragraph
from edgequad_lib.reports.reference import around
from edgequad_lib.reports.rendering import render_html, render_latex
from edgequad_lib.reports.sections import Item, Section, headed_studies, sections
from edgequad_lib.reports.summary import cautions, partial_notice, summary_numbers
from edgequad_lib.spreadsheets import to_csv

#: A table with more rows starts folded in the page, and is left out of ``report.tex``.
_LONG = 40


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """All that a report says about a run. Make one with ``Report.of(run)``.

    Attributes
    ----------
    findings : dict of list of str
        The opening paragraphs, under a heading for each dataset and protocol.
    warnings : list of str
        The audit's warnings, and any fits that failed or did not learn.
    sections : list of Section
        The tables and figures, in order.
    methods : list of str
        The paragraphs of a methods section.
    """

    run: Run
    comparisons: pd.DataFrame
    title: str
    data: str
    simulated: bool
    partial: str
    findings: dict[str, list[str]]
    warnings: list[str]
    sections: list[Section]
    methods: list[str]
    stems: dict[Canvas, str]

    @classmethod
    def of(cls, run: Run | str | os.PathLike[str], reference: str | None = None) -> Self:
        """Make the report of a run, or of its ``out`` folder; see :func:`write_report`."""
        run = run if isinstance(run, Run) else Run(run)
        if reference is not None:
            run = around(run, reference)
        comparisons, studies = compare(run), headed_studies(run)
        parts = sections(run, comparisons)
        compared = bool(comparisons[["p", "resampled_p"]].notna().any(axis=None))
        explained = any(item.name == "edges" for _, item in _items(parts))
        return cls(
            run=run,
            comparisons=comparisons,
            title=f"EdgeQuad report: {run.out.resolve().name}",
            data=data_line(run.fits),
            simulated=bool(run.fits["simulated"].any()),
            partial=partial_notice(run),
            findings=_findings(run, studies, comparisons),
            warnings=[*cautions(run), *_audit(run)],
            sections=parts,
            methods=methods_paragraph(run, compared, explained).split("\n\n"),
            stems=_figure_stems(parts),
        )

    def show(self, *names: str) -> None:
        """Display the tables and figures with these names in a notebook.

        The names are those of the report's files, such as ``summary`` or ``roc``. One that this
        run has nothing for is passed over.
        """
        from IPython.display import display

        for name in names:
            display(*(item.content for _, item in _items(self.sections) if item.name == name))

    def write(self) -> Path:
        """Write the report's files, as :func:`write_report` describes."""
        contents: dict[str, bytes | str] = {**_table_files(self.sections)}
        contents |= {
            "summary.csv": to_csv(summary_numbers(self.run)),
            "comparisons.csv": to_csv(self.comparisons),
            "methods.md": "\n\n".join(map(markdown_text, self.methods)) + "\n",
            "methods.tex": "\n\n".join(map(latex_text, self.methods)) + "\n",
            "report.tex": render_latex("report.tex.jinja", report=self, long=_LONG),
        }
        images = {}
        for figure, stem in self.stems.items():
            contents[f"{stem}.svg"] = drawing = figure.file("svg")
            images[stem] = base64.b64encode(drawing).decode()
            contents[f"{stem}.pdf"] = figure.file("pdf")
        contents["report.html"] = render_html("report.html", report=self, long=_LONG, images=images)
        folder = self.run.out / "report"
        earlier = earlier_files(folder)
        # An earlier report's table would pass for a current one.
        write_files(folder, dict.fromkeys(earlier) | contents, lambda path: path.name in earlier)
        return folder / "report.html"


def write_report(run: Run | str | os.PathLike[str], reference: str | None = None) -> Path:
    """Write ``report/report.html`` in a run's folder, and return its path.

    Beside it go each table as CSV, Markdown and LaTeX, each figure as SVG and PDF, the methods
    text, the whole as ``report.tex``, and ``comparisons.csv``. What is left of an earlier report is
    removed. A file that EdgeQuad did not write is never replaced or removed.

    ``reference`` names one of the run's models. The report is then about that model, against each
    other one on the same splits, and its p-values are adjusted for just those comparisons.
    """
    return Report.of(run, reference).write()


def _findings(
    run: Run, studies: dict[str, Study], comparisons: pd.DataFrame
) -> dict[str, list[str]]:
    """Return each study's findings. Held-out cohorts join those of their main study."""
    if not run.has_fits:  # which the scores of each cohort need
        return {heading: findings(run, one, comparisons) for heading, one in studies.items()}
    mains = {study: main_study(study, studies.values()) for study in studies.values()}
    found = {main: findings(run, main, comparisons) for main in dict.fromkeys(mains.values())}
    for study, main in mains.items():
        if study.holds_out_cohorts and (name := leading(main)) is not None:
            found[main].append(held_out_cohorts(run, study, name))
    for study, main in mains.items():
        if sentences := external_findings(run, study):
            found[main].append(" ".join(sentences))
    return {heading: found[study] for heading, study in studies.items() if study in found}


def _audit(run: Run) -> list[str]:
    """Return the audit's warnings about each cohort, once each."""
    several = run.fits["dataset"].nunique() > 1
    warnings = [
        f"{dataset}: {warning}" if several else warning
        for (dataset, *_), cohort in run.cohorts.items()
        for warning in cohort["audit"]
    ]
    fits = run.results
    has_confounds = (~fits["reads_scans"] & (fits["covariates"] != "")).any()
    if not has_confounds and any("with confounds" in warning for warning in warnings):
        warnings.append(
            "This run has no confounds model. Repeat it with baselines=true to add one."
        )
    return list(dict.fromkeys(warnings))


def _items(parts: list[Section]) -> Iterator[tuple[str, Item]]:
    for section in parts:
        for heading, items in section.parts.items():
            yield from ((heading, item) for item in items)


def _figure_stems(parts: list[Section]) -> dict[Canvas, str]:
    """Name each figure's files: ``roc``, then ``roc-2`` for the next of its kind, and so on."""
    stems: dict[Canvas, str] = {}
    seen: dict[str, int] = {}
    for _, item in _items(parts):
        if isinstance(item.content, Canvas):
            seen[item.name] = number = seen.get(item.name, 0) + 1
            stems[item.content] = item.name if number == 1 else f"{item.name}-{number}"
    return stems


def _table_files(parts: list[Section]) -> dict[str, str]:
    """Return three files for each kind of table, which hold that of every study."""
    tables: dict[str, list[tuple[str, Table, pd.DataFrame]]] = {}
    for heading, item in _items(parts):
        if isinstance(item.content, Table):
            data = item.content.cells if item.data is None else item.data
            tables.setdefault(item.name, []).append((heading, item.content, data))
    contents = {}
    for name, found in tables.items():
        rows = [data.assign(study=heading) if heading else data for heading, _, data in found]
        contents[f"{name}.csv"] = to_csv(pd.concat(rows))
        contents[f"{name}.md"] = "\n".join(table.markdown() for _, table, _ in found)
        contents[f"{name}.tex"] = "\n".join(table.latex() for _, table, _ in found)
    return contents


def earlier_files(folder: Path) -> list[str]:
    """Name the files in a folder that belong to an earlier report."""
    page, present = folder / "report.html", [p for p in folder.glob("*") if p.is_file()]
    if not page.is_file() or b"<title>EdgeQuad report:" not in page.read_bytes():
        return []
    written = written_in(folder) if (folder / WRITTEN).exists() else UNLISTED_REPORT_FILES
    return [path.name for path in present if path.name in written]
