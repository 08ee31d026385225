"""The optimisers' settings. Formulas, names and defaults are PyTorch's."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, NamedTuple, TypeAlias

from supple._errors import InputError

_LEAST_EPS = 1e-30


class Settings(NamedTuple):
    """As `Optimizer` in src/training/optimizers.h."""

    kind: int
    lr: float
    momentum: float
    second_beta: float
    eps: float
    weight_decay: float
    dampening: float
    nesterov: bool


def to_number(value: object, what: str, below: float = math.inf) -> float:
    # Each step checks its settings, and the abstract test is slow.
    is_real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not (is_real and 0 <= value < below):  # type: ignore[operator]
        limit = "a finite number, 0 or more" if below == math.inf else f"at least 0 and less than {below}"
        raise InputError(f"{what} must be {limit}, not {value!r}")
    return float(value)  # type: ignore[arg-type]


@dataclass
class SGD:
    """Stochastic gradient descent. A trainer reads these fields on each step."""

    lr: float = 1e-3
    momentum: float = 0
    dampening: float = 0
    weight_decay: float = 0
    nesterov: bool = False

    def __post_init__(self) -> None:
        self._settings()

    def _settings(self) -> Settings:
        if self.nesterov and (self.momentum == 0 or self.dampening != 0):
            raise InputError("nesterov needs momentum, and no dampening")
        lr, momentum = to_number(self.lr, "lr"), to_number(self.momentum, "momentum")
        decay, dampening = (
            to_number(self.weight_decay, "weight_decay"),
            to_number(self.dampening, "dampening"),
        )
        return Settings(0, lr, momentum, 0, 0, decay, dampening, bool(self.nesterov))

    def _take(self, settings: Settings) -> None:
        _, self.lr, self.momentum, _, _, self.weight_decay, self.dampening, self.nesterov = settings


@dataclass
class Adam:
    """Adam, whose weight decay is added to the gradient. A trainer reads these fields on each step."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0

    _KIND: ClassVar[int] = 1

    def __post_init__(self) -> None:
        self._settings()

    def _settings(self) -> Settings:
        if not isinstance(self.betas, (tuple, list)) or len(self.betas) != 2:
            raise InputError(f"betas must be two numbers, not {self.betas!r}")
        first, second = to_number(self.betas[0], "a beta", 1), to_number(self.betas[1], "a beta", 1)
        lr, eps = to_number(self.lr, "lr"), to_number(self.eps, "eps")
        if eps < _LEAST_EPS:
            raise InputError(
                f"eps must be at least {_LEAST_EPS}, or a gradient of 0 would make its weight NaN"
            )
        return Settings(
            self._KIND, lr, first, second, eps, to_number(self.weight_decay, "weight_decay"), 0, False
        )

    def _take(self, settings: Settings) -> None:
        self.lr, self.eps, self.weight_decay = settings.lr, settings.eps, settings.weight_decay
        self.betas = settings.momentum, settings.second_beta


@dataclass
class AdamW(Adam):
    """Adam, whose weight decay shrinks the weights directly."""

    weight_decay: float = 1e-2

    _KIND: ClassVar[int] = 2


Optimizer: TypeAlias = SGD | Adam
