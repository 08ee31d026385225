"""Starts the `supple` command, which is a native program inside this package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # For what it leaves to this package: the audit, and ONNX Runtime.
    os.environ.setdefault("SUPPLE_PYTHON", sys.executable)
    os.execv(Path(__file__).parent / "bin" / "supple", ["supple", *sys.argv[1:]])


if __name__ == "__main__":
    main()
