"""Compiles a sentence-embedding model once, then runs it on sentences of different lengths."""

import re
import statistics
import sys
import time
import zlib
from collections.abc import Callable
from functools import partial
from textwrap import shorten
from typing import Any

import numpy as np
import onnxruntime
import supple
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from small_transformer import VOCABULARY, build_small_transformer
from tokenizers import Tokenizer

Tokenize = Callable[[str], list[int]]

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
THREADS = 2
TOLERANCE = 2e-4
SENTENCES = [
    "The cat is asleep.",
    "A kitten is taking a nap on the warm windowsill.",
    "A compiler turns source code into machine code.",
    "Before the program runs, its source is parsed, optimised and translated into instructions that the "
    "processor can execute directly.",
    "Heavy rain is expected along the coast tomorrow, and the ferries may stay in port.",
]


def download_model() -> tuple[str, Tokenize]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    # The published tokenizer pads everything to one length, which is just what Supple makes unnecessary.
    tokenizer.no_padding()
    return hf_hub_download(REPOSITORY, "onnx/model.onnx"), lambda sentence: tokenizer.encode(sentence).ids


def hash_words(sentence: str) -> list[int]:
    return [zlib.crc32(word.encode()) % VOCABULARY for word in re.findall(r"\w+", sentence.lower())]


def choose_model() -> tuple[str | bytes, Tokenize]:
    print(f"Fetching {REPOSITORY}")
    try:
        return download_model()
    except Exception as error:  # The hub's client, its HTTP library and the disk share no narrower type.
        reason = str(error).partition("\n")[0]
        print(f"Could not download it ({type(error).__name__}: {reason})")
        print("Using a small built-in transformer. It is untrained, so similarity only means shared words.")
        return build_small_transformer().SerializeToString(), hash_words


def make_feeds(tokens: list[int], names: list[str]) -> dict[str, NDArray[np.int64]]:
    ids = np.array([tokens], np.int64)
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return {name: feeds[name] for name in names}


def median_milliseconds(call: Callable[[], object]) -> float:
    # The other runtime's threads spin for a moment after its last call, and would take these cores.
    time.sleep(0.2)
    seconds = []
    for _ in range(30):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds)


def print_similarities(states: list[NDArray[Any]]) -> None:
    embeddings = np.concatenate([tokens.mean(axis=1) for tokens in states])
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    print("\nCosine similarity")
    print("   " + "".join(f"{number:7}" for number in range(1, len(states) + 1)))
    for number, row in enumerate(embeddings @ embeddings.T, start=1):
        print(f"{number:3}" + "".join(f"{value:7.2f}" for value in row))


def main() -> None:
    source, tokenize = choose_model()
    start = time.perf_counter()
    # Without the cache, so that every run of the demo shows a real compilation.
    model = supple.compile(source, threads=THREADS, cache=False)
    print(f"Compiled in {time.perf_counter() - start:.2f} s, for all of these shapes:")
    for tensor in model.inputs:
        print(f"  {tensor.name}: {tensor.shape}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    print(f"\n{'':3}  {'tokens':>6}  {'Supple':>9}  {'ONNX Runtime':>12}  ({THREADS} threads each)")
    states, errors = [], []
    for number, sentence in enumerate(SENTENCES, start=1):
        tokens = tokenize(sentence)
        feeds = make_feeds(tokens, [tensor.name for tensor in model.inputs])
        state, expected = model.run(feeds)[model.outputs[0].name], session.run(None, feeds)[0]
        states.append(state)
        errors.append(np.abs(state - expected).max() / np.abs(expected).max())
        ours = median_milliseconds(partial(model.run, feeds))
        theirs = median_milliseconds(partial(session.run, None, feeds))
        print(f"{number:3}  {len(tokens):6}  {ours:6.2f} ms  {theirs:9.2f} ms  {shorten(sentence, 56)}")

    print_similarities(states)
    print(f"\nCompilations: {supple.stats()['compilations']}")
    print(f"Largest difference from ONNX Runtime: {np.max(errors):.1e} of the largest output")
    if not np.max(errors) <= TOLERANCE:
        sys.exit(f"That is more than the {TOLERANCE:.0e} allowed.")


if __name__ == "__main__":
    main()
