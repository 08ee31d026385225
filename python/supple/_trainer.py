"""Training without a framework."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from supple import _native
from supple._batches import as_labels, in_order
from supple._engine import build_engine
from supple._errors import InputError, UnsupportedError
from supple._forks import compiling
from supple._grad import lineage_of
from supple._lineage import Lineage
from supple._losses import Kind, Loss, LossOptions, check_loss, to_integer
from supple._model import Model
from supple._names import decode, encode
from supple._optimizers import SGD, Adam, Optimizer, Settings, to_number
from supple._ranks import place_in_job, telling_others
from supple._signature import TensorSpec, compiled_specs
from supple._sources import ModelLike, encode_path
from supple._state import to_count
from supple._weights import Weights, choose_weights


@dataclass(frozen=True)
class Plan:
    """As `TrainerOptions` in src/training/trainer.h."""

    loss: LossOptions
    optimizer: Settings
    weights: list[bytes]
    max_grad_norm: float | None
    seed: int
    is_distributed: bool
    timeout: float
    bucket_bytes: int


class Trainer:
    """Forward pass, loss, backward pass and optimiser as one compiled program, for batches of every shape.

    Under `mpirun` each process passes its own part of every batch, and all keep the same weights.
    """

    def __init__(
        self,
        model: Model | ModelLike,
        loss: Loss = "mse",
        optimizer: Optimizer | None = None,
        *,
        output: str | None = None,
        freeze: str | Sequence[str] | None = None,
        train: str | Sequence[str] | None = None,
        max_grad_norm: float | None = None,
        seed: int = 0,
        distributed: bool | None = None,
        timeout: float = 1800,
        bucket_bytes: int = 4 << 20,
        **options: Any,
    ) -> None:
        """Compiles the step. The model itself is left as it is.

        Args:
            model: A compiled model, or what `supple.compile` takes.
            loss: "mse", "cross_entropy" (of logits), a `CrossEntropy`, a kernel or its text, or None if the
                model's output is the loss.
            optimizer: By default, `Adam()`.
            output: The output that the loss judges. By default, the first.
            freeze: Names of weights to leave alone, or patterns such as "encoder.*".
            train: The same for the only weights to train.
            max_grad_norm: Scales the gradients down wherever their norm, all together, is greater.
            seed: Decides the random numbers of dropout.
            distributed: By default the trainer joins the job if `mpirun` started this process. False trains
                alone, and True needs a job.
            timeout: The seconds to wait for the other ranks.
            bucket_bytes: The gradients that one exchange sums.
            **options: The keywords of `supple.compile`. A compiled model's own are the defaults.

        Raises:
            UnsupportedError: A node on the way cannot be differentiated. The message names it.
            InputError: An argument is wrong.
        """
        self._timeout = to_number(timeout, "timeout")
        self._rank, self._ranks = place_in_job(distributed)
        with telling_others(self._ranks, self._timeout):
            self.optimizer = Adam() if optimizer is None else optimizer
            lineage = lineage_of(model, options)
            if lineage.requests:
                raise UnsupportedError("a gradient cannot be trained: pass the model itself")
            self._keywords = lineage.keywords
            with compiling():
                source = _native.untied(lineage.open())
                plan = Plan(
                    check_loss(loss, output),
                    self._settings(),
                    choose_weights(source, train, freeze),
                    None if max_grad_norm is None else to_number(max_grad_norm, "max_grad_norm"),
                    to_integer(seed, "seed"),
                    self._ranks > 1,
                    self._timeout,
                    to_count(bucket_bytes, "bucket_bytes"),
                )
                self._native = _native.Trainer.of(source, plan, lineage.options())
        self._inputs, self._labels = (
            compiled_specs(self._native.feeds()),
            compiled_specs(self._native.labels()),
        )
        self._weights = Weights(self._native)
        has_classes = plan.loss.kind == Kind.CROSS_ENTROPY and len(self._labels[0].shape or ()) > 1
        self._guessed_classes = has_classes and plan.loss.class_axis is None

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self._inputs

    @property
    def labels(self) -> tuple[TensorSpec, ...]:
        return self._labels

    @property
    def weights(self) -> Weights:
        """Copies of the weights that are trained, by name."""
        return self._weights

    @property
    def lr(self) -> float:
        """The optimiser's learning rate. Changing it compiles nothing."""
        return self.optimizer.lr

    @lr.setter
    def lr(self, value: float) -> None:
        self.optimizer.lr = to_number(value, "lr")

    @property
    def steps(self) -> int:
        """How many steps the weights have had."""
        return self._native.steps()

    @property
    def device(self) -> str:
        return decode(self._native.device())

    @property
    def rank(self) -> int:
        """This process's number in its job, from 0."""
        return self._rank

    @property
    def ranks(self) -> int:
        """The number of processes in the job."""
        return self._ranks

    def step(self, feeds: Any, labels: Any = None) -> float:
        """Updates the weights, and returns the mean loss that they had before.

        Args:
            feeds: The model's inputs: a dict by name, a tuple, or the only one.
            labels: The same for the loss's.

        Raises:
            InputError: The batch does not suit the model, or the loss or a gradient is not finite.
            DeviceError: Another rank has failed or left. A step that raises has changed nothing.
        """
        if self._ranks == 1:
            return self._step(feeds, labels)
        with telling_others(self._ranks, self._timeout):
            return self._step(feeds, labels)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Replaces some of the weights that are trained. The optimiser's state stays."""
        if not isinstance(weights, Mapping):
            raise InputError(f"weights must be a dict of arrays by name, not {type(weights).__name__}")
        self._native.set_weights({encode(name, "a weight's name"): value for name, value in weights.items()})

    def save(self, path: str | os.PathLike[str], notes: Any = None) -> None:
        """Writes a checkpoint in the safetensors format, whole or not at all.

        Args:
            path: The file to write.
            notes: Anything that JSON can hold, such as the place in the data. `restore` returns it.
        """
        try:
            text = json.dumps(notes)
        except (TypeError, ValueError) as error:
            raise InputError(f"notes must be what JSON can hold: {error}") from None
        self._native.save(encode_path(path), self._settings(), text.encode())

    def restore(self, path: str | os.PathLike[str]) -> Any:
        """Takes the weights, the optimiser's state and settings and the seed, and returns the notes.

        Raises:
            ModelError: The file cannot be read, or is damaged.
            InputError: It is for other weights, or another kind of optimiser.
        """
        self._settings()
        settings, notes = self._native.restore(encode_path(path))
        self.optimizer._take(Settings(*settings))
        return json.loads(notes)

    def export_onnx(self, path: str | os.PathLike[str], *, training: bool = False) -> None:
        """Writes the model with its present weights, whole or not at all. Past 2 GiB they lie beside it.

        Args:
            path: The file to write.
            training: True leaves dropout and batch norms in training mode, if they are in it.
        """
        self._native.export_onnx(encode_path(path), not training, 2**31)

    def model(self, **options: Any) -> Model:
        """Compiles the model for inference, with its present weights and the keywords of `supple.compile`."""
        lineage = Lineage(self._native.trained(True), {**self._keywords, "cache": False, **options})
        return Model(build_engine(lineage.open(), lineage.options()), lineage)

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("a trainer cannot be pickled or copied: use save and restore")

    def __repr__(self) -> str:
        return (
            f"<supple.Trainer of {len(self._weights)} weights, after {self.steps} steps of {self.optimizer}>"
        )

    def _settings(self) -> Settings:
        if not isinstance(self.optimizer, (SGD, Adam)):
            raise InputError(f"optimizer must be supple.SGD, Adam or AdamW, not {self.optimizer!r}")
        return self.optimizer._settings()

    def _step(self, feeds: Any, labels: Any) -> float:
        batch = in_order(feeds, self._inputs, "inputs")
        batch.extend(map(as_labels, in_order(labels, self._labels, "labels"), self._labels))
        try:
            return self._native.step(self._settings(), batch)
        except InputError as error:
            if self._guessed_classes and re.match('(the |input ")labels', str(error)):
                hint = "if the classes are another axis, say so with CrossEntropy(class_axis=...)"
                raise InputError(f"{error}; {hint}") from None
            raise
