"""Supple's errors, under the names by which scripts catch ONNX Runtime's."""

from supple._errors import DeviceError, Error, InputError, ModelError, UnsupportedError

Fail = RuntimeException = Error
InvalidArgument = InputError
InvalidGraph = InvalidProtobuf = NoSuchFile = NoModel = ModelError
NotImplemented = UnsupportedError
EPFail = DeviceError
