import csv
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgequad_lib import InputError
from edgequad_lib.analysis.style import panels
from edgequad_lib.reports.comparisons import compare
from edgequad_lib.reports.formats import Table, latex_text, number
from edgequad_lib.reports.report import Report, write_report
from edgequad_lib.reports.sections import sections
from tests.reports.fitted import ODD, regression_run, site_run
from tests.reports.logged import TANGENT, fits_of, near, write_logs

texts = st.text("ab1 \\`*_{}[]()<>|$&~#!%^\"'=/;:-", min_size=1).map(lambda t: " ".join(t.split()))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.cells, self.inside = set(), [], [], False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]
        if tag == "td":
            self.inside = True
            self.cells.append("")

    def handle_endtag(self, tag):
        self.inside &= tag != "td"

    def handle_data(self, data):
        if self.inside:
            self.cells[-1] += data


def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path):
    path = write_report(site_run())
    page = Page(path.read_text("utf-8"))
    images = [source for source in page.sources if not source.startswith("#")]
    assert images and all(source.startswith("data:image/svg") for source in images)
    assert len(images) == len(list(path.parent.glob("*.pdf")))
    assert not page.tags & {"b", "script", "link"}
    assert ODD in page.cells
    with (path.parent / "sites.csv").open(encoding="utf-8") as file:
        assert f"'{ODD}" in [row["site"] for row in csv.DictReader(file)]
    assert latex_text(ODD) in (path.parent / "sites.tex").read_text("utf-8")
    document = (path.parent / "report.tex").read_text("utf-8")
    assert latex_text(ODD) in document and ODD not in document
    drawn = re.findall(r"includegraphics\[.*\]{(.*?)}", document)
    assert sorted(drawn) == sorted(one.name for one in path.parent.glob("*.pdf"))
    assert str(path.parent.parent) not in path.read_text("utf-8")
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-halt-on-error", f"-output-directory={tmp_path}", "report.tex"]
        done = subprocess.run(
            command, cwd=path.parent, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert done.returncode == 0, done.stdout[-2000:]


def test_one_fit_makes_a_report_and_clears_tables_that_no_longer_hold(tmp_path):
    write_report(write_logs(tmp_path, fits_of(near(0.7, 1)), fits_of(near(0.7, 2), model="bqn")))
    assert "no detectable difference" in (tmp_path / "report/compared_models.md").read_text("utf-8")
    page = write_report(write_logs(tmp_path, fits_of([0.7]))).read_text("utf-8")
    assert "t-test" not in page
    assert not list(tmp_path.glob("report/compared_*"))


def test_a_regression_has_its_own_scores_figures_and_numbers():
    run = regression_run()
    path = write_report(run)
    page = path.read_text("utf-8")
    assert "Against tangent ridge regression" in page and "AUC" not in re.sub("base64,.*", "", page)
    assert {"predicted.svg", "brain.pdf", "edges.csv"} <= {p.name for p in path.parent.iterdir()}
    assert "Haufe" in (path.parent / "methods.md").read_text("utf-8")
    assert "19 shuffles" in page
    assert pd.read_csv(path.parent / "learning_curve.csv")["training subjects"].min() == 20
    summary = pd.read_csv(path.parent / "summary.csv").query("model == 'mean'").iloc[0]
    logged = run.scores.query("model == 'mean' and part == 'test'")["mae"]
    assert summary[["mae", "mae_sd"]].tolist() == pytest.approx([logged.mean(), logged.std()])
    assert summary["mae_low"] < summary["mae"] < summary["mae_high"]
    added = pd.read_csv(path.parent / "compared_covariates.csv")
    assert added["first"].str.contains("with_covariates=true").sum() == 1
    flow = pd.read_csv(path.parent / "exclusions.csv")["subjects"].tolist()
    assert flow == [60, 60 - flow[2], run.fits["n_subjects"].iloc[0]]


def test_each_protocol_has_tables_of_its_own(tmp_path):
    grid = [
        fits_of(near(mean, 1), protocol=protocol, **settings)
        for protocol in ("random", "leave-site-out")
        for mean, settings in ((0.8, {}), (0.7, TANGENT))
    ]
    run = write_logs(tmp_path, *grid)
    found = {section.title: section for section in sections(run, compare(run))}
    first, second = (table.caption for table in found["Test scores"].tables.values())
    assert "at random" in first and "leave-site-out" not in first and "at random" not in second


def test_two_splits_give_no_interval(tmp_path):
    run = write_logs(tmp_path, fits_of([0.9, 0.5]), fits_of([0.6, 0.7], **TANGENT))
    found = {section.title: section for section in sections(run, compare(run))}
    (table,) = found["Against tangent logistic regression"].tables.values()
    assert table.cells["over splits"].tolist() == ["+5.0"]


@pytest.mark.parametrize("name", ["summary.csv", "report.html", "scores.svg"])
def test_a_users_own_file_stops_the_report_before_anything_is_written(name, tmp_path):
    run = write_logs(tmp_path, fits_of([0.7]))
    (tmp_path / "report").mkdir()
    (tmp_path / "report" / name).write_text("my own")
    with pytest.raises(InputError, match=f"{name}, which EdgeQuad did not write"):
        write_report(run)
    assert [path.read_text() for path in (tmp_path / "report").iterdir()] == ["my own"]


def test_a_report_of_the_first_release_is_replaced_and_other_files_stay(tmp_path):
    run, folder = write_logs(tmp_path, fits_of([0.7])), tmp_path / "report"
    folder.mkdir()
    (folder / "report.html").write_text("<title>EdgeQuad report: old</title>")
    for name in ("summary.csv", "ranks.md", "notes.md"):
        (folder / name).write_text("old")
    write_report(run)
    (folder / "ranks.csv").write_text("old")  # the user's, since no report wrote it
    write_report(run)
    kept = {path.name for path in folder.iterdir() if path.read_bytes() == b"old"}
    assert kept == {"notes.md", "ranks.csv"}


@given(texts)
def test_a_cell_survives_html_and_markdown(text):
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
    table = Table(pd.DataFrame({"a": [text], "b": ["end"]}), text)
    assert Page(table.html()).cells == [text, "end"]
    assert Page(parser.render(table.markdown())).cells == [text, "end"]


@given(texts)
def test_latex_holds_no_command_or_special_character_of_the_users(text):
    rest = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[\[\]*]\}", "", latex_text(text))
    assert not set(rest) & set("\\&%$#_{}~^[]*<>|")


def test_a_number_that_rounds_to_zero_has_no_minus():
    assert [number(x, sign="+") for x in (-0.0001, -0.012)] == ["+0.0", "−1.2"]


def test_the_winner_is_first_and_marked_and_no_pair_is_compared_twice(tmp_path):
    confounds = {"model": "confounds", "connectivity": "none", "covariates": "age"}
    grid = [fits_of(near(0.6, 1)), fits_of(near(0.8, 2), model="bqn")]
    grid += [fits_of(near(0.7, 3), **TANGENT, baseline=True), fits_of(near(0.35, 4), **confounds)]
    run = write_logs(tmp_path, *grid)
    report = Report.of(run)
    scores, *compared = (table for one in report.sections for table in one.tables.values())
    assert list(scores.cells["model"][:2]) == ["bqn", "tangent logistic"]
    assert "<strong>bqn</strong>" in scores.html()
    pairs = [frozenset(pair) for one in compared for pair in one.cells.iloc[:, :2].to_numpy()]
    assert len(pairs) == len(set(pairs)) == 6
    assert [one.cells["first"].iloc[0] for one in compared] == ["bqn"] * 3
    gap = 100 * (near(0.8, 2) - near(0.6, 1)).mean()
    assert compared[-1].cells["over splits"].item().startswith(f"+{gap:.1f} (+")
    assert "35.0%, which is below chance" in report.findings[""][-1]


@pytest.mark.parametrize("kind", ["Real", "Simulated"])
def test_a_figures_file_has_no_caption_but_marks_simulated_data(kind):
    with panels(1, f"{kind} data, n = 9. Long words.") as (figure, _):
        drawing = figure.file("svg").decode()
    assert "Long words" not in drawing and "Long words" in figure.get_suptitle()
    assert ("Simulated data" in drawing) == (kind == "Simulated")
