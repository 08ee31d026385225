"""`supple devices` says what is wrong with a set-up."""

import subprocess


def findings(command):
    return [f"{each['subject']}: {each['problem']}" for each in command.json("devices")["findings"]]


def test_each_device_runs_a_small_model(command):
    report = command.json("devices")
    assert report["trials"]["cpu"] == report["trials"]["opencl:0"] == {"ok": True, "message": None}
    assert report["findings"] == []


def test_the_environment_is_diagnosed(command, monkeypatch):
    settings = {
        "CUDA_VISIBLE_DEVICES": "",
        "CUDA_HOME": "nowhere",
        "OCL_ICD_VENDORS": str(command.folder),
        "SUPPLE_CACHE_LIMIT": "1G",
        "SUPPLE_CACHE_DIR": str(command.folder / "encoder.onnx/cache"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    causes = ["hides every GPU", "which is no folder", "has no .icd file", "cannot be written"]
    assert all(cause in line for cause, line in zip(causes, findings(command), strict=True))


def test_a_driver_that_is_gone_or_crashes_is_named(command, monkeypatch):
    source = "__attribute__((constructor)) static void start(void) { __builtin_trap(); }"
    subprocess.run(["gcc", "-shared", "-xc", "-", "-o", "crashing.so"], input=source, text=True, check=True)
    (command.folder / "crashing.icd").write_text(f"{command.folder}/crashing.so\n")
    (command.folder / "gone.icd").write_text("libgone.so\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(command.folder))
    crashing, gone = findings(command)
    assert "crashing.icd" in crashing and "the driver crashed" in crashing
    assert "gone.icd" in gone and "libgone.so: cannot open" in gone
    text = command.text("devices")
    assert "works" in text and "opencl: the driver crashed" in text
