"""A CSV file as people save it reads as the clean one does, or the message names the cause."""

import pandas as pd
import pytest

from bayes_models.files import rows
from bayes_models.files.request import Condition, Request
from bayes_models.files.table import read_table

CLEAN = """hospital,weight,died,type
030001,70.5,0,Urgent
030001,1234.25,1,Élective
030002,66.125,0,Urgent
"""
EXPECTED = {
    "hospital": ["030001", "030001", "030002"],
    "weight": [70.5, 1234.25, 66.125],
    "died": [0, 1, 0],
    "type": ["Urgent", "Élective", "Urgent"],
}
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, columns=("weight", "died", "type"), **options):
        path = tmp_path / "cases.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Request("hospital", columns, **options))

    return read


SAME = {
    "clean": CLEAN,
    "byte-order mark before a quote": "\ufeff" + CLEAN.replace("hospital", '"hospital"'),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after separators": CLEAN.replace(",", ", ").replace("Urgent", '"Urgent"'),
    "stray spaces": CLEAN.replace("030001,1", "\xa0030001 ,1").replace("ive", "ive\u200b "),
    "separate accents": CLEAN.replace("É", "E\u0301"),
    "title with a stray quote": '"Deaths" by hospital, 2019\n\nhospital,all\n' + CLEAN,
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("030002", "\n,,,\n  \n030002") + ",,,\n\n",
    "footnotes": CLEAN + "\nSource: the registry\n* provisional,,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header case and spaces": CLEAN.replace("hospital,weight", " Hospital ,WEIGHT"),
    "whole numbers with a point": CLEAN.replace(",0,", ",0.0,"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_reads_as_the_clean_file(read, content):
    table, _ = read(content)
    assert table.to_dict("list") == EXPECTED
    assert table["died"].dtype == "int64"


REFUSED = {
    "empty": ("", "file is empty"),
    "header only": ("hospital,weight,died,type\n", "no rows under the header"),
    "misspelt column": (CLEAN.replace("weight", "wieght"), "'weight'. Did you mean 'wieght'"),
    "repeated column": (CLEAN.replace("type", "type,died"), "Columns 3 and 5 .* 'died'"),
    "other separator": (CLEAN.replace(",", ":"), "--separator"),
    "short row": (CLEAN.replace("1234.25,", ""), "Line 3.* 3 cells.*--skip-lines 3"),
    "cut-off row": (CLEAN + "030003", "Line 5"),
    "unquoted decimal comma": (CLEAN.replace("70.5", "70,5"), "Line 2.* 5 cells"),
    "unclosed quote": (CLEAN.replace("Élective", '"Élective'), "Line 3 .*quotation mark"),
    "Windows encoding": (CLEAN.encode("cp1252"), "--encoding"),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding"),
    "UTF-16 with no mark": (CLEAN.replace("É", "E").encode("utf-16-le"), "--encoding"),
    "word among numbers": (CLEAN.replace("66.125", "<11"), "line 4.*--missing-value '<11'"),
    "both marks": (SEMICOLONS.replace("70.5", "70,5"), "'1234.25' on line 3.*'70,5' on line 2"),
    "label case": (CLEAN.replace("5,0,Urgent\n0", "5,0,URGENT\n0"), "--merge-spellings"),
    "lost zero": (CLEAN.replace("030001,1", "30001,1"), "'30001' on line 3.*--merge-spellings"),
    "rounded identifier": (CLEAN.replace("030002", "1.23457E+11"), "line 4.*rounded"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_message_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace(",", ":"), {"separator": ":"}),
        (CLEAN.replace("type\n", "type\nid,kg,0/1,-\n"), {"skip_lines": (range(2, 3),)}),
        (CLEAN.replace("030001,1", "30001,1"), {"merge_spellings": True}),
    ],
)
def test_the_named_option_gives_the_clean_result(read, content, options):
    assert read(content, **options)[0].to_dict("list") == EXPECTED


def test_index_holds_the_lines_of_the_file(read, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_ROWS", 2)
    table, notes = read(
        'Title\n\nhospital,died,"a\nb"\nA,1,"x\ny"\n\nB,0,z\n# end\nC,1,z', ("died",)
    )
    assert table.index.name == "line"
    assert table["hospital"].to_dict() == {5: "A", 8: "B", 10: "C"}
    assert notes == ["Left out line 9, a remark: '# end'."]


def column(*cells, separator=";"):
    return f"hospital{separator}x\n" + "".join(f'A{separator}"{cell}"\n' for cell in cells)


@pytest.mark.parametrize("separator", [";", ","])
@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_an_ambiguous_number_needs_the_decimal_mark(read, separator, cell, point, comma):
    content = column("850", cell, separator=separator)
    with pytest.raises(ValueError, match=f"'{cell}' on line 3.*--decimal"):
        read(content, ("x",))
    assert read(content, ("x",), decimal=".")[0]["x"].tolist() == [850, point]
    assert read(content, ("x",), decimal=",")[0]["x"].tolist() == [850, comma]


def test_standard_csv_with_three_decimals_is_read_with_a_note(read):
    table, notes = read(column("1.234", "12.500", separator=","), ("x",))
    assert table["x"].tolist() == [1.234, 12.5]
    assert "--decimal comma" in notes[0]


def test_a_stated_decimal_mark_is_not_overruled(read):
    with pytest.raises(ValueError, match=r"'1.5' on line 2.*--decimal comma"):
        read(column("1.5"), ("x",), decimal=",")


def test_signs_and_exponents(read):
    table, _ = read(column("−1,5", "+2", ",5", "1,5E-3", "0,125"), ("x",))
    assert table["x"].tolist() == [-1.5, 2, 0.5, 0.0015, 0.125]


def test_missing_words_and_codes(read):
    content = column("1", "", "n/a", "too few", "999.0")
    table, _ = read(content, ("x",), missing_values=("Too Few", "999"))
    assert table["x"].isna().tolist() == [False, True, True, True, True]


def test_none_is_a_label(read):
    assert read(column("None", "Mild"), ("x",))[0]["x"].tolist() == ["None", "Mild"]


def test_yes_and_no_merge_in_any_case(read):
    table, _ = read(column("Yes", "no", "YES ", "Yes"), ("x",))
    assert table["x"].tolist() == ["Yes", "no", "Yes", "Yes"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "3+"], "mixes numbers"),
        (["2.5%", "3%"], "unit"),
        ([f"{kg} kg" for kg in range(60, 80)], "unit"),
        ([f"2019-03-{day}" for day in range(10, 30)], "dates"),
    ],
)
def test_quantities_become_categories_only_on_request(read, cells, message):
    with pytest.raises(ValueError, match=message + r".*C\(x\)"):
        read(column(*cells), ("x",))
    assert read(column(*cells), ("x",), categories=("x",))[0]["x"].tolist() == cells


MEASURES = "hospital,measure,died\n0000,CABG,9\nA,CABG,1\nA,PCI,Too few\nB,cabg ,2\nB,Valve,3\n"


@pytest.mark.parametrize(
    ("where", "lines"),
    [
        ([Condition("measure", "CABG")], [2, 3, 5]),
        ([Condition("measure", "CABG"), Condition("hospital", "0", equal=False)], [3, 5]),
        ([Condition("measure", "CABG"), Condition("measure", "Valve")], [2, 3, 5, 6]),
    ],
)
def test_rows_are_filtered_before_they_are_interpreted(read, where, lines):
    table, _ = read(MEASURES, ("died",), where=tuple(where))
    assert table.index.tolist() == lines
    assert table.columns.tolist() == ["hospital", "died"]


def test_a_filter_that_matches_nothing_is_refused(read):
    with pytest.raises(ValueError, match=r"never has the value 'CAGB'. It has 'CABG', 'PCI'"):
        read(MEASURES, ("died",), where=(Condition("measure", "CAGB", equal=False),))
    with pytest.raises(ValueError, match="No row meets"):
        read(MEASURES, ("died",), where=(Condition("measure", "PCI"), Condition("hospital", "B")))


def test_every_column(read):
    table, _ = read(CLEAN.replace("\n", ",\n"), ("died",), every_column=True)
    assert table.to_dict("list") == EXPECTED


def test_agrees_with_pandas_on_the_new_york_file(public_data):
    path = public_data / "ny_cardiac_by_hospital.csv"
    columns = ("Number of Cases", "Expected Mortality Rate", "Procedure")
    table, _ = read_table(path, Request("Region", columns))
    expected = pd.read_csv(path)[table.columns]
    pd.testing.assert_frame_equal(table.reset_index(drop=True), expected)
