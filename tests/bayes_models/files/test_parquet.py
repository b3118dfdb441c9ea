from decimal import Decimal

import pandas as pd
import pytest

from bayes_models.files.request import Condition, Request
from bayes_models.files.table import read_table


@pytest.fixture
def read(tmp_path):
    def read(columns, **options):
        pd.DataFrame(columns).set_index("hospital").to_parquet(tmp_path / "cases.parquet")
        return read_table(tmp_path / "cases.parquet", Request("hospital", ("x",), **options))[0]

    return read


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([1.234, 850.0], [1.234, 850]),
        ([Decimal("1.234"), Decimal("850.000")], [1.234, 850]),
        (pd.array([3, None], dtype="Int64"), [3, -1]),
        ([True, False], [True, False]),
        (pd.Categorical(["Urgent ", None]), ["Urgent", -1]),
    ],
)
def test_stored_types(read, stored, expected):
    table = read({"hospital": ["030001", "030002"], "x": stored})
    assert table["hospital"].to_dict() == {1: "030001", 2: "030002"}
    assert table["x"].astype(object).fillna(-1).tolist() == expected


def test_long_identifiers_survive_a_gap(read):
    table = read({"hospital": pd.array([2**60 + 1, None], dtype="Int64"), "x": [1, 2]})
    assert table["hospital"].fillna("").tolist() == [str(2**60 + 1), ""]


def test_filters_and_missing_codes(read):
    table = read(
        {"hospital": list("ABCD"), "x": [1, 999, 3, 4], "year": [2019, 2019, 2019, 2020]},
        where=(Condition("year", "2019"),),
        skip_lines=(range(1, 2),),
        missing_values=("999",),
    )
    assert table["x"].fillna(-1).to_dict() == {2: -1, 3: 3}


def test_refusals(read, tmp_path):
    with pytest.raises(ValueError, match="not one value for each row"):
        read({"hospital": ["A"], "x": [[1, 2]]})
    with pytest.raises(ValueError, match="--sheet is for workbooks"):
        read({"hospital": ["A"], "x": [1]}, sheet="Data")
    (tmp_path / "text.parquet").write_text("hospital,x\nA,1\n")
    with pytest.raises(ValueError, match="could not be opened as Parquet"):
        read_table(tmp_path / "text.parquet", Request("hospital", ("x",)))
