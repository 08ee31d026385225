"""Fine-tunes MiniLM as a classifier of texts, with no framework.

By default it learns which of Python's own modules a line of documentation comes from.
"""

import argparse
import csv
import importlib
import inspect
import math
import sys
from pathlib import Path

import numpy as np
import onnx
import supple
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer
from tqdm import tqdm

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MODULES = ["argparse", "calendar", "decimal", "logging", "socket", "tarfile", "threading"]
WIDTH = 384
BATCH = 16
MOST_TOKENS = 128


def head_weight(classes: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).normal(0, 0.02, (classes, WIDTH)).astype(np.float32)


def with_head(model: onnx.ModelProto, classes: int) -> onnx.ModelProto:
    """Changes the encoder so that its only output is logits, from its first token."""
    graph = model.graph
    weight = head_weight(classes)
    added = {"head.first": np.array(0), "head.weight": weight, "head.bias": np.zeros(classes, np.float32)}
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in added.items())
    graph.node.append(
        helper.make_node("Gather", [graph.output[0].name, "head.first"], ["head.token"], axis=1)
    )
    graph.node.append(
        helper.make_node("Gemm", ["head.token", "head.weight", "head.bias"], ["logits"], transB=1)
    )
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch_size", classes]))
    return model


def documented_lines() -> list[tuple[str, str]]:
    """The first line of each docstring, and its module."""
    modules: dict[str, set[str]] = {}
    for name in MODULES:
        members = [each for each in vars(importlib.import_module(name)).values() if callable(each)]
        members = [each for each in members if str(getattr(each, "__module__", "")).lstrip("_") == name]
        members += [method for each in members if inspect.isclass(each) for method in vars(each).values()]
        for member in filter(callable, members):
            if line := (member.__doc__ or "").strip().partition("\n")[0]:
                modules.setdefault(line, set()).add(name)
    return [(line, *names) for line, names in modules.items() if len(names) == 1]


def read_examples(path: Path) -> list[tuple[str, str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, restval="", skipinitialspace=True)
            reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or []]
            rows = [(row["text"].strip(), row["label"].strip()) for row in reader]
    except (OSError, UnicodeError, csv.Error) as error:
        sys.exit(f"cannot read {path}: {error}")
    except KeyError:
        sys.exit(f'{path} needs a header with the columns "text" and "label", separated by a comma')
    rows = list(filter(any, rows))
    if len(rows) < 5 or not all(label for _, label in rows):
        sys.exit(f"{path} needs at least five rows, each with a label")
    return rows


def encode(tokenizer: Tokenizer, texts: NDArray[np.str_]) -> dict[str, NDArray[np.int64]]:
    """Each batch is only as long as its longest text."""
    encodings = tokenizer.encode_batch(texts.tolist())
    ids = np.array([each.ids for each in encodings])
    mask = np.array([each.attention_mask for each in encodings])
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help='a CSV file with the columns "text" and "label"')
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--output", type=Path, default=Path("build/classifier.onnx"))
    arguments = parser.parse_args()
    texts, names = map(
        np.array, zip(*(read_examples(arguments.data) if arguments.data else documented_lines()), strict=True)
    )
    classes, labels = np.unique(names, return_inverse=True)
    random = np.random.default_rng(0)
    held_out, train = np.split(random.permutation(len(texts)), [len(texts) // 5])

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    model = with_head(onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx")), len(classes))
    helper.set_model_props(model, {f"class {number}": str(name) for number, name in enumerate(classes)})
    trainer = supple.Trainer(
        model,
        "cross_entropy",
        supple.AdamW(),
        freeze="embeddings.*",
        max_grad_norm=1.0,
        device=arguments.device,
    )

    steps = arguments.epochs * math.ceil(len(train) / BATCH)
    with tqdm(total=steps, unit="step") as bar:
        for _ in range(arguments.epochs):
            for rows in np.split(random.permutation(train), range(BATCH, len(train), BATCH)):
                # The rate rises for a tenth of the steps, and then falls. Changing it compiles nothing.
                trainer.lr = 2e-4 * min(10 * (trainer.steps + 1) / steps, 1 - trainer.steps / steps)
                bar.set_postfix_str(
                    f"loss {trainer.step(encode(tokenizer, texts[rows]), labels[rows]):.3f}", False
                )
                bar.update()

    classifier = trainer.model()
    parts = np.split(held_out, range(BATCH, len(held_out), BATCH))
    guesses = np.concatenate(
        [classifier.run(encode(tokenizer, texts[rows]))["logits"].argmax(1) for rows in parts]
    )
    accuracy = np.mean(guesses == labels[held_out])
    print(f"{accuracy:.1%} of {len(held_out)} held-out texts are right, in {len(classes)} classes")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    trainer.export_onnx(arguments.output)
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    try:
        main()
    except supple.Error as error:
        sys.exit(str(error))
