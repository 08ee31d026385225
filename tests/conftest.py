import os
import sysconfig
from pathlib import Path

import pytest
from command import Command

# Tests count compilations, and must leave the user's cache alone. Those of the cache turn it on again.
os.environ["SUPPLE_CACHE_LIMIT"] = "0"
# Nor may the user's tuning records change what is tested.
os.environ["SUPPLE_TUNING_DIR"] = os.devnull
# PyTorch brings NVRTC.
os.environ.setdefault("CUDA_HOME", str(Path(sysconfig.get_path("purelib"), "nvidia/cu13")))


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path)
