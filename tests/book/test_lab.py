"""The copies that ``make lab`` gives a student."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

from book.tools import lab
from tests.book.copies import LABS, markup_in, solutions_in

ROOT = Path(__file__).parents[2]
CHAPTERS = sorted(path.name for path in (ROOT / "notebooks").glob("*.ipynb"))
DOWNLOAD = re.compile(r"""\bfetch_\w+\(|(load_cohort\(\s*|^dataset = )["']abide""", re.MULTILINE)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    lab.write_copies(ROOT, folder)
    return folder


def cells_of(path, kind):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


def test_only_markup_that_jupyterlab_renders_is_left(copies):
    for path in copies.iterdir():
        text = "\n".join(cell.source for cell in cells_of(path, "markdown"))
        roles = set(re.findall(r"\{([a-z:]+)\}`", text))
        directives = set(re.findall(r"(?:```|:::)\{([a-z:-]+)\}", text))
        assert roles <= {"eval"}, path.name
        assert directives <= {"admonition", "note", "tip", "warning"}, path.name


def test_roles_become_text_links_and_expressions():
    book, _, _ = lab.read_book(ROOT)
    assert book.plain("{cite:t}`nadeau2003`, {cite:p}`yeo2011,holm1979`") == (
        "Nadeau and Bengio (2003), (Yeo et al., 2011; Holm, 1979)"
    )
    assert book.plain("{numref}`tour-brain`") == "[Fig. 2](tour.ipynb)"  # the front page has one
    assert book.plain("{term}`parcels <parcel>`").startswith('[parcels](../book/glossary.md "A set')
    assert book.plain("$$x$$ and $$y$$ (bold-inflation)") == (
        r"$$\begin{equation*}x\end{equation*}$$ and $$\begin{equation*}y\tag*{(1)}\end{equation*}$$"
    )
    assert book.plain("{glue:text}`share:.0%`") == '{eval}`glued("share", ".0%")`'


def test_a_students_work_is_never_replaced(tmp_path):
    (tmp_path / "tour.ipynb").write_text("my work")
    lab.write_copies(ROOT, tmp_path)
    assert (tmp_path / "tour.ipynb").read_text() == "my work"
    assert (tmp_path / "bold.ipynb").exists()


@pytest.mark.parametrize("name", CHAPTERS)
def test_no_copy_holds_a_solution(copies, name):
    assert solutions_in(copies / name, name) == []


@pytest.mark.parametrize("name", [*LABS, "linear.ipynb", "results_method.ipynb"])
def test_the_solutions_of_an_original_are_found(name):
    assert len(solutions_in(ROOT / "notebooks" / name, name)) >= 2


def test_only_the_solutions_are_left_out():
    exercise = "1. Why?\n\n   ```{dropdown} Solution\n   So.\n\n   And so.\n   ```\n\n2. How?"
    assert lab.Book().plain(exercise).split() == ["1.", "Why?", "2.", "How?"]


def test_a_download_is_ordinary_markdown():
    book, notebooks, _ = lab.read_book(ROOT)
    for name, notebook in notebooks.items():
        copy = lab.students_copy(notebook, book, numbers=lambda name, style: "42")
        assert markup_in(copy) == [], name
    assert book.plain("{glue:text}`share:.0%`", lambda *asked: repr(asked)) == "('share', '.0%')"


@pytest.mark.parametrize("name", LABS)
def test_an_untouched_lab_fails_every_check_and_runs_to_its_end(copies, name, capsys):
    kernel, verdicts = {}, []
    for cell in cells_of(copies / name, "code"):
        exec(cell.source, kernel)
        printed = capsys.readouterr().out
        if "check" in cell.metadata.tags:
            verdicts.append(printed)
    assert len(verdicts) >= 4
    assert all(
        re.fullmatch("Not yet: .*(NotImplementedError|Solve that first).\n", v) for v in verdicts
    )


@pytest.mark.parametrize("name", CHAPTERS)
def test_only_cells_that_can_be_skipped_download_anything(copies, name):
    """With test_real_data.py, which shows that no other cell depends on them."""
    cells = [cell.source for cell in cells_of(copies / name, "code")]
    skippable = [source for source in cells if source.startswith("%%real_data\n")]
    downloading = [source for source in cells if DOWNLOAD.search(source)]
    assert set(downloading) <= set(skippable)
    assert bool(downloading) == bool(skippable)
    assert not skippable or cells[0] == lab.START


def test_without_the_data_a_chapter_says_so_once_and_runs_the_rest():
    sources = [
        lab.START,
        "%%real_data\nfound = 6\nfound * 7",
        "%%real_data\n1 / 0",
        "%%real_data\nraise ValueError('ABIDE is not complete') from ConnectionError()",
        "%%real_data\nprint(never_loaded)",
        "from edgequad_book.logs import quote\nquote(score=75.66)",
        "from myst_nb import glue\nglue('share', 0.256, display=False)",
        "print(found, glued('score').data, glued('share', '.0%').data, glued('skipped').data)",
    ]
    chapter = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    ran = nbclient.execute(chapter, allow_errors=True).cells
    _, with_data, own_fault, first, later, _, _, last = (cell.outputs for cell in ran)
    assert with_data[0].data["text/plain"] == "42"
    assert [output.ename for output in own_fault] == ["ZeroDivisionError"]
    assert len(first) == 1 and "could not be downloaded (ConnectionError)" in first[0].text
    assert later == []
    assert last[0].text == "6 75.7 26% [not computed yet]\n"
