import datetime

import openpyxl
import pytest

from bayes_models.files.request import Condition, Request
from bayes_models.files.table import read_table

HEADER = ["hospital", "x"]


@pytest.fixture
def read(tmp_path):
    def read(sheets, number_format="General", **options):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
            for cell in sheet["A"]:
                cell.number_format = number_format
        book.save(tmp_path / "cases.XLSX")
        return read_table(tmp_path / "cases.XLSX", Request("hospital", ("x",), **options))[0]

    return read


def test_identifiers_stay_text(read):
    table = read({"Data": [HEADER, ["030001", 1], [45, 2], [1234567890123, 3]]})
    assert table["hospital"].tolist() == ["030001", "45", "1234567890123"]


def test_identifiers_keep_the_zeros_that_the_sheet_shows(read):
    table = read({"Data": [HEADER, ["030001", 1], [30001, 2], [130002, 3]]}, "000000")
    assert table["hospital"].tolist() == ["030001", "030001", "130002"]


def test_lines_are_the_rows_of_the_sheet(read):
    rows = [[], [None, "Deaths"], [None, *HEADER], [None, "A", 1], [], [None, "B", 0]]
    table = read({"Data": [*rows, [None, "Source: the registry"]]})
    assert table["hospital"].to_dict() == {4: "A", 6: "B"}


def test_stored_numbers_are_never_ambiguous(read):
    table = read({"Data": [HEADER, ["A", 1.234], ["B", 850], ["C", "2,5"], ["D", None]]})
    assert table["x"].fillna(-1).tolist() == [1.234, 850, 2.5, -1]


def test_a_number_typed_as_text_can_be_ambiguous(read):
    with pytest.raises(ValueError, match=r"'1,234' on line 3.*--decimal"):
        read({"Data": [HEADER, ["A", 850], ["B", "1,234"]]})


def test_booleans_and_dates(read):
    day = datetime.datetime(2019, 7, 1)
    rows = [[*HEADER, "day"], ["A", True, day], ["B", False, day], ["C", True, day.replace(2020)]]
    table = read({"Data": rows}, where=(Condition("day", "2019-07-01"),))
    assert table["x"].tolist() == ["True", "False"]


def test_choice_of_sheet(read):
    sheets = {"Notes": [["About"]], "2018": [HEADER, ["A", 1]]}
    assert read(sheets)["x"].tolist() == [1]
    sheets["2019"] = [HEADER, ["A", 2]]
    with pytest.raises(ValueError, match=r"'2018', '2019'.*--sheet"):
        read(sheets)
    assert read(sheets, sheet="2019")["x"].tolist() == [2]
    with pytest.raises(ValueError, match=r"'2020' is not among.*'Notes'"):
        read(sheets, sheet="2020")


def test_text_that_is_named_as_a_workbook(tmp_path):
    (tmp_path / "cases.xlsx").write_text("hospital,x\nA,1\n")
    with pytest.raises(ValueError, match="could not be opened as a workbook"):
        read_table(tmp_path / "cases.xlsx", Request("hospital", ("x",)))


def test_a_heading_stored_as_a_number_or_date_is_named_as_the_sheet_shows_it(read):
    rows = [[*HEADER, 2019, datetime.datetime(2020, 3, 1)], ["A", 1, 2, 3]]
    assert list(read({"Data": rows}, every_column=True)) == [*HEADER, "2019", "2020-03-01"]
