"""The tutorial runs as it is written, and prints what it says."""

import re
import shlex
from pathlib import Path

import numpy as np
import supple

DOCS = Path(__file__).parents[2] / "docs"


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def test_the_tutorial(command, capsys, monkeypatch):
    monkeypatch.setenv("SUPPLE_TUNING_DIR", str(command.folder / "records"))
    names, printed = {}, ""
    for language, text in blocks_of("kernel-tutorial.md"):
        if language == "python":
            exec(text, names)
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = command.text(*shlex.split(text)[1:])
        else:
            assert text in printed
    assert list((command.folder / "records").iterdir())


def test_the_schedule_in_the_reference():
    (text,) = [text for _, text in blocks_of("kernels.md") if "schedule {" in text]
    a = np.arange(13 * 70, dtype=np.float32).reshape(13, 70) % 7
    np.testing.assert_array_equal(supple.kernel(text)(a.T, a), a.T @ a)
