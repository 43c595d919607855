"""The book's notebooks are executed side by side."""

from types import SimpleNamespace

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from book.extensions import execution


def test_each_gets_an_empty_folder_of_runs_and_a_failure_fails_the_build(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(execution.real_data, "data_is_at_hand", lambda: False)
    uses_runs = "import os; os.mkdir(os.environ['EDGEQUAD_RUNS'] + '/mine'); print(6 * 7)"
    code = {"sound": uses_runs, "broken": f"{uses_runs}; 1 / 0"}
    for name, source in code.items():
        nbformat.write(new_notebook(cells=[new_code_cell(source)]), tmp_path / f"{name}.ipynb")
    kernels, source = execution.Kernels(), [""]
    kernels.start(None, SimpleNamespace(doc2path=lambda name: tmp_path / f"{name}.ipynb"), code)
    app = SimpleNamespace(statuscode=0)
    kernels.hand_over(app, "sound", source)
    assert nbformat.reads(source[0], as_version=4).cells[0].outputs[0].text == "42\n"
    assert app.statuscode == 0
    kernels.hand_over(app, "broken", source)
    kernels.stop(app, None)
    assert app.statuscode == 1 and "ZeroDivisionError" in caplog.text
