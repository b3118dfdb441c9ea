"""The command-line options that say how to read a file. Nothing slow is imported here."""

import argparse
import re
from dataclasses import fields
from typing import Any

from bayes_models.files.request import Condition, Request

DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    add(
        "--where",
        metavar="COLUMN=VALUE",
        type=_condition,
        action="append",
        help="keep only these rows; COLUMN!=VALUE leaves rows out (repeatable)",
    )
    add(
        "--skip-lines",
        metavar="N,N-M",
        type=_line_ranges,
        action="extend",
        help="lines under the header that are not data, such as units or totals",
    )
    add(
        "--missing-value",
        dest="missing_values",
        metavar="TEXT",
        action="append",
        help="a word or code for a missing cell, besides blank, NA, N/A and NULL (repeatable)",
    )
    add(
        "--merge-spellings",
        action="store_true",
        help="labels that differ in letter case, inner spaces or leading zeros are the same",
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook, if several have the columns")
    add("--separator", metavar="CHAR", type=_separator, help="if not comma, semicolon, tab or |")
    add("--decimal", metavar="{point,comma}", type=_decimal, help="the file's decimal mark")
    add("--encoding", metavar="NAME", type=_encoding, help="such as cp1252 (default: utf-8)")


def file_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The given options, as keywords of `Request`."""
    given = {field.name: getattr(arguments, field.name, None) for field in fields(Request)}
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in given.items()
        if value is not None
    }


def _condition(text: str) -> Condition:
    parts = re.fullmatch(r"([^=]*[^=!<>])(!=|==?)(.*)", text)
    if not parts:
        raise argparse.ArgumentTypeError(f"write COLUMN=VALUE or COLUMN!=VALUE, not {text!r}")
    return Condition(parts[1].strip(), parts[3].strip(), equal=parts[2] != "!=")


def _line_ranges(text: str) -> list[range]:
    parts = [re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", part.strip()) for part in text.split(",")]
    ranges = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
    if len(ranges) < len(parts) or not all(ranges):
        raise argparse.ArgumentTypeError(f"write line numbers as in 2,57-60, not {text!r}")
    return ranges


def _separator(text: str) -> str:
    separator = SEPARATOR_NAMES.get(text.lower(), text)
    if len(separator) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError(f"give one character, tab or space, not {text!r}")
    return separator


def _decimal(text: str) -> str:
    if text.lower() not in DECIMAL_MARKS:
        raise argparse.ArgumentTypeError(f"choose point or comma, not {text!r}")
    return DECIMAL_MARKS[text.lower()]


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(
            f"{name!r} is not an encoding; common ones are utf-8, cp1252 and utf-16"
        ) from None
    return name
