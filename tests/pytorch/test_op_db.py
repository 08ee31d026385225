"""A share of the entries that docs/pytorch-operators.md lists as compiled."""

import re

import pytest

from tests.pytorch.op_db import COMPILED, ENTRIES, PAGE, judge

LISTED = re.findall(r"`(\S+)`", PAGE.read_text().partition(f"## {COMPILED}")[2].partition("\n## ")[0])


@pytest.mark.parametrize("name", LISTED[::6])
def test_entry(name):
    assert judge(ENTRIES[name], most_samples=2) == (COMPILED, "")
