"""The audit's verdicts, its journal, and its answer for one model."""

import json
import subprocess

import numpy as np
import pytest
from command import PROGRAM
from supple.audit.__main__ import make_parser
from supple.audit._command import run
from supple.audit._workers import RUNTIMES, Runtime
from toy_models import from_text

FAULTY = Runtime("faulty", "supple", "tests.audit.faulty:Faulty")
ABSENT = Runtime("absent", "no_such_package", "")


@pytest.fixture(autouse=True)
def _with_a_journal_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("FAULTY_LOG", str(tmp_path / "log"))


@pytest.fixture
def audit(tmp_path):
    def call(ops, *flags, runtimes=(RUNTIMES[0], FAULTY)):
        words = [word for op in ops for word in ("--op", op)] + ["--json", "-o", str(tmp_path / "report")]
        run(make_parser().parse_args([*words, *flags]), runtimes)
        return json.loads((tmp_path / "report").read_text())

    return call


def verdicts(report, engine):
    results = {op["name"]: op["results"][engine] for op in report["ops"]}
    return {name: (each["verdict"], *{f["kind"] for f in each["failures"]}) for name, each in results.items()}


def test_each_kind_of_failure_is_classed_and_the_audit_goes_on(audit):
    ops = ["Abs", "Ceil", "Floor", "Neg", "Sign", "Sqrt", "Tanh"]
    report = audit(ops, "--device", "cpu", "--engine", "faulty", "--timeout", "5")
    assert verdicts(report, "faulty:cpu") == {
        "Abs": ("fails wholly", "missing op"),
        "Ceil": ("fails in part", "dtype"),
        "Floor": ("fails in part", "crash"),
        "Neg": ("slow",),
        "Sign": ("fails wholly", "time-out"),
        "Sqrt": ("fails in part", "precision"),
        "Tanh": verdicts(report, "faulty:cpu")["Tanh"][:1],
    }
    crashes = report["ops"][2]["results"]["faulty:cpu"]["failures"]
    assert [(each["shape"], each["message"]) for each in crashes] == [
        ("one", "the process ended: Segmentation fault")
    ]
    assert report["ok"] and not any(op["results"]["supple:cpu"]["failures"] for op in report["ops"])


def test_a_resumed_audit_does_only_what_is_left(audit, tmp_path):
    journal, log = tmp_path / "journal", tmp_path / "log"
    flags = ["--no-timing", "--journal", str(journal)]
    first = audit(["Abs"], *flags, runtimes=(FAULTY, ABSENT))
    assert first["absent"] == {"absent": "it is not installed"}
    journal.write_text(journal.read_text() + '\n["torn')
    log.unlink()
    second = audit(["Abs", "Not"], *flags, "--resume", runtimes=(FAULTY,))
    assert (second["ops"][0], set(log.read_text().split())) == (first["ops"][0], {"Not"})
    log.unlink()
    assert audit(["Abs", "Not"], *flags, "--resume", runtimes=(FAULTY,)) == second
    assert not log.exists()
    audit(["Abs"], *flags, runtimes=(FAULTY,))
    assert set(log.read_text().split()) == {"Abs"}


def test_the_command_runs_the_peers_that_are_installed(command):
    engines = ["--engine", "onnxruntime", "--engine", "pytorch", "--device", "cpu"]
    report = command.json("audit", "--op", "ReduceMin", "--op", "Hardmax", *engines)
    assert verdicts(report, "onnxruntime:cpu")["ReduceMin"][0] == "fails in part"
    minimum, hardmax = report["ops"]
    assert set(minimum["results"]) - set(hardmax["results"]) == {"pytorch:cpu"}
    assert min(result["ratio"] for result in minimum["results"].values()) == 1


def test_a_model_is_audited_whole_and_node_by_node(command):
    flags = ["--device", "cpu", "--engine", "onnxruntime", "--dim", "length=40"]
    report = command.json("audit", "encoder.onnx", *flags)
    rows = {(op["family"], op["name"]): op for op in report["ops"]}
    assert report["ok"] and rows["the model", "the whole model"]["shapes"] == [[1, 40], [1, 40]]
    product = rows["its nodes", 'MatMul "make_projected"']
    assert product["shapes"] == [[1, 40, 24]] and all(each["seconds"] for each in product["results"].values())
    assert ("its operators", "Softmax") in rows and ("its operators", "Conv") not in rows


def test_a_model_that_supple_lacks_an_operator_of_is_answered_too(command):
    text = 'f (string[n] x) => (bool[n] y) { y = RegexFullMatch<pattern = "a">(x) }'
    words = [PROGRAM, "audit", command.save(from_text(text)), "--device", "cpu", "--engine", "onnxruntime"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "")
    answers = result.stdout.partition("The whole model\n")[2].splitlines()
    assert "fails wholly" in answers[0] and "missing op" in answers[0]
    assert answers[1].split()[:2] == ["onnxruntime:cpu", "loads"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--op", "Nothing"], 'no op matches "Nothing"'),
        (["--engine", "tvm"], 'unknown engine "tvm"'),
        (["--device", "cuda:9"], "this machine has supple:cpu"),
        (["--device", "cpu", "--journal", "encoder.onnx"], "no journal of an audit"),
        (["encoder.onnx", "-o", "encoder.onnx"], "would replace the model"),
        (["encoder.onnx", "--input", "ids=encoder.onnx"], "cannot read --input"),
        (["encoder.onnx", "--dim", "width=3"], 'unknown size "width"'),
        (["encoder.onnx", "--input", "mask=wide.npy"], "the dtype is float64"),
        (["missing.onnx"], "missing.onnx"),
        (["--html", "no/such/page.html"], "cannot write"),
        (["--threads", "0"], "from 1 to 1024"),
    ],
)
def test_a_mistake_is_named(command, words, message):
    np.save("wide.npy", np.ones((1, 2)))
    before = (command.folder / "encoder.onnx").read_bytes()
    assert message in command.error("audit", *words)
    assert (command.folder / "encoder.onnx").read_bytes() == before
