from typing import Any

from numpy.typing import NDArray

version: str

class Model:
    def inputs(self) -> list[tuple[bytes, str, list[int | bytes]]]: ...
    def outputs(self) -> list[tuple[bytes, str, list[int | bytes]]]: ...
    def threads(self) -> int: ...
    def run(self, *values: object) -> list[NDArray[Any]]: ...

def compile(
    source: bytes,
    is_path: bool,
    shapes: dict[bytes, bytes],
    target: bytes,
    threads: int,
    fuse: bool,
    padding_mask: bytes,
    /,
) -> Model: ...
def statistics() -> tuple[int, int]: ...
