"""The book's notebooks are executed side by side."""

from types import SimpleNamespace

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from sphinx.errors import ExtensionError

from book.extensions import execution


def test_each_gets_an_empty_folder_of_runs_and_every_failure_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(execution.real_data, "data_is_at_hand", lambda: False)
    uses_runs = "import os; os.mkdir(os.environ['EDGEQUAD_RUNS'] + '/mine'); print(6 * 7)"
    code = {"sound": uses_runs, "first": f"{uses_runs}; 1 / 0", "second": "assert False"}
    for name, source in code.items():
        nbformat.write(new_notebook(cells=[new_code_cell(source)]), tmp_path / f"{name}.ipynb")
    kernels, source = execution.Kernels(), [""]
    kernels.start(None, SimpleNamespace(doc2path=lambda name: tmp_path / f"{name}.ipynb"), code)
    kernels.hand_over(None, "sound", source)
    assert nbformat.reads(source[0], as_version=4).cells[0].outputs[0].text == "42\n"
    with pytest.raises(ExtensionError, match=r"(?s)first failed.*ZeroDivision.*second failed"):
        kernels.hand_over(None, "first", source)
    kernels.stop(None, None)
