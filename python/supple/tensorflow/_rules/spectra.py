"""The Fourier transform of a real signal, and what makes real numbers of that again."""

from typing import NamedTuple

from supple._adapters.building import apply
from supple._native import Value, ops
from supple.tensorflow._rules.registry import rule


class _Spectrum(NamedTuple):
    real: Value
    imaginary: Value


def _magnitude(x: _Spectrum) -> Value:
    real, imaginary = x.real.to("float64"), x.imaginary.to("float64")
    return apply("sqrt", real * real + imaginary * imaginary)


rule("RFFT")(lambda op, x, length: _Spectrum(*ops.real_transform(x, op.shape(length)[0])))
rule("Real", (_Spectrum,))(lambda op, x: x.real)
rule("Imag", (_Spectrum,))(lambda op, x: x.imaginary)
rule("ComplexAbs", (_Spectrum,))(lambda op, x: _magnitude(x))
