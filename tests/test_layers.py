import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [("inference", "bayes_models"), ("bayes_models/numerics", "pymc|pytensor")],
)
def test_imports_go_one_way(folder, forbidden):
    files = list((ROOT / folder).rglob("*.py"))
    pattern = re.compile(rf"^\s*(import|from) ({forbidden})\b", re.MULTILINE)
    assert files
    assert not [file for file in files if pattern.search(file.read_text(encoding="utf-8"))]
