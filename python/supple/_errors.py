"""The errors that bad input raises. A bug in Supple raises RuntimeError instead."""


class Error(Exception):
    """A mistake in what Supple was given. The message names the cause."""

    __module__ = "supple"


class ModelError(Error):
    """The model cannot be read, is damaged, or contradicts itself."""

    __module__ = "supple"


class UnsupportedError(Error):
    """The model or the option is valid, but Supple cannot compile it."""

    __module__ = "supple"


class InputError(Error):
    """The arguments of a call do not suit it."""

    __module__ = "supple"


class DeviceError(Error):
    """The machine cannot do what was asked: it lacks the instructions, or the memory."""

    __module__ = "supple"


class FeedNamesError(InputError, ValueError):
    """An input is missing or unknown. Scripts that were written for ONNX Runtime catch it as a ValueError."""
