"""Real ONNX models with dynamic shapes, exported on demand, and valid inputs for them.

    path = zoo.model_path("bert-base", "dynamo")
    feeds = zoo.make_feeds("bert-base", zoo.Sizes(batch=4, length=33, padded=True))

Exporting needs PyTorch and runs in a child process; importing this package does not import it.
"""

from benchmarks.zoo.catalogue import MODELS, Entry, Exporter, make_feeds
from benchmarks.zoo.signatures import Feeds, Sizes
from benchmarks.zoo.store import model_path, models_folder

__all__ = ["MODELS", "Entry", "Exporter", "Feeds", "Sizes", "make_feeds", "model_path", "models_folder"]
