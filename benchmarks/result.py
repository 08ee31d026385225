"""One row's measurements and the ratios drawn from them."""

import statistics
from dataclasses import dataclass

from benchmarks.engines import PEERS
from benchmarks.rows import Row


@dataclass(frozen=True)
class Result:
    row: Row
    seconds: dict[str, list[float]]
    """For each engine that ran, its time in each round."""
    floor_seconds: float | None

    def median_seconds(self, engine: str) -> float | None:
        return statistics.median(self.seconds[engine]) if engine in self.seconds else None

    def speed_ratio(self, engine: str) -> float | None:
        """The engine's speed over the fastest peer's: above 1 is faster."""
        peers = [peer for peer in PEERS if peer in self.seconds]
        if not peers:
            return None
        return self._time_ratio(min(peers, key=lambda peer: statistics.median(self.seconds[peer])), engine)

    def dynamic_over_fixed(self) -> float | None:
        """What it costs in time not to know the shapes: 1 is nothing."""
        return self._time_ratio("supple", "supple-fixed")

    def _time_ratio(self, numerator: str, denominator: str) -> float | None:
        """Divides within each round, which cancels the machine's drift between rounds."""
        if numerator not in self.seconds or denominator not in self.seconds:
            return None
        pairs = zip(self.seconds[numerator], self.seconds[denominator], strict=True)
        return statistics.median(above / below for above, below in pairs)
