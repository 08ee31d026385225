"""Supple inside TensorFlow: `function` for one callable or Keras model, `enable` for the whole process."""

from supple._adapters.reports import ClusterReport, Explanation, Fallback
from supple.tensorflow._function import Function, explain, function
from supple.tensorflow._keras import KerasModel
from supple.tensorflow._switch import disable, enable

__all__ = [
    "ClusterReport",
    "Explanation",
    "Fallback",
    "Function",
    "KerasModel",
    "disable",
    "enable",
    "explain",
    "function",
]
