import csv
import io

import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from edgequad_lib.options import format_options, parse_options
from edgequad_lib.spreadsheets import read_csv, to_csv


@given(st.text("=+-@'\",\t\n 01NAé", max_size=6))
@example("NA")
@example("007")
@example("'=1")
def test_text_comes_back_as_it_went_in(text):
    table = pd.DataFrame({"name": [text], "value": [-0.5]})
    assert read_csv(to_csv(table).encode(), ["name"]).to_dict("list") == table.to_dict("list")


def test_no_cell_is_a_formula():
    table = pd.DataFrame({"=A1": ["=1+1", "@x", "-2+3", "-1"], "number": -1.5})
    assert [row[0] for row in csv.reader(io.StringIO(to_csv(table)))] == [
        "'=A1",
        "'=1+1",
        "'@x",
        "'-2+3",
        "-1",
    ]


@given(st.dictionaries(st.text("abc_", min_size=1), st.text("xyz019.+-", min_size=1)))
def test_the_options_column_can_be_typed_in_again(options):
    assert parse_options(format_options(options)) == options
