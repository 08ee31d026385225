"""One row's measurements and the ratios drawn from them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.engines import PEERS


def paired_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """Divides within each round, which cancels the machine's drift between rounds."""
    return statistics.median(above / below for above, below in zip(numerators, denominators, strict=True))


@dataclass(frozen=True)
class Result:
    title: str
    seconds: dict[str, list[float]]
    """For each engine that ran, its time in each round."""
    floor_seconds: float | None = None

    def median_seconds(self, engine: str) -> float | None:
        return statistics.median(self.seconds[engine]) if engine in self.seconds else None

    def speed_ratio(self, engine: str = "supple") -> float | None:
        """The engine's speed over the fastest peer's: above 1 is faster."""
        peers = [peer for peer in PEERS if peer in self.seconds]
        if not peers:
            return None
        return self._time_ratio(min(peers, key=lambda peer: statistics.median(self.seconds[peer])), engine)

    def over_floor(self) -> float | None:
        """Supple's time over the floor: 1 leaves no room."""
        seconds = self.median_seconds("supple")
        return seconds / self.floor_seconds if seconds and self.floor_seconds else None

    def dynamic_over_fixed(self) -> float | None:
        """What it costs in time not to know the shapes: 1 is nothing."""
        return self._time_ratio("supple", "supple-fixed")

    def _time_ratio(self, numerator: str, denominator: str) -> float | None:
        if numerator not in self.seconds or denominator not in self.seconds:
            return None
        return paired_ratio(self.seconds[numerator], self.seconds[denominator])
