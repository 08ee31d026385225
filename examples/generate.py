"""Continues a prompt with distilgpt2, printing each token as it comes. A State holds the KV cache."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import supple
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

Choose = Callable[[NDArray[np.float32]], int]

REPOSITORY = "distilbert/distilgpt2"
END_OF_TEXT = "<|endoftext|>"
POSITIONS = 1024


def generate(model: supple.Model, prompt: list[int], choose: Choose) -> Iterator[int]:
    """The tokens that follow `prompt`. The first call reads all of it, and each later one a single token."""
    state = model.new_state()
    new = prompt
    while (total := state.length + len(new)) <= POSITIONS:
        feeds = {
            "input_ids": np.array([new], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(state.length, total, dtype=np.int64)[None],
        }
        outputs = model.run({spec.name: feeds[spec.name] for spec in model.inputs}, state=state)
        new = [choose(outputs["logits"][0, -1])]
        yield new[0]


def sample(logits: NDArray[np.float32], temperature: float, top_k: int, random: np.random.Generator) -> int:
    if temperature == 0:
        return int(logits.argmax())
    best = np.argpartition(logits, -min(top_k, logits.size))[-top_k:]
    weights = np.exp((logits[best] - logits.max()).astype(np.float64) / temperature)
    return int(random.choice(best, p=weights / weights.sum()))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a new language is")
    parser.add_argument(
        "--model", type=Path, help="GPT-2 in ONNX with a KV cache; by default one is exported"
    )
    parser.add_argument("--tokens", type=int, default=100, help="the most tokens to generate (100)")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 always takes the likeliest (0.8)")
    parser.add_argument("--top-k", type=int, default=40, help="how many of the likeliest to draw from (40)")
    parser.add_argument("--seed", type=int, help="makes the sampling repeatable")
    parser.add_argument("--threads", type=int, help="by default, every usable CPU")
    arguments = parser.parse_args()
    if arguments.tokens < 1 or arguments.top_k < 1 or not arguments.temperature >= 0:
        parser.error("--tokens and --top-k must be at least 1, and --temperature at least 0")
    return arguments


def exported_model() -> Path:
    from benchmarks import zoo  # Only the default needs the repository's root on the path.

    return zoo.model_path("distilgpt2")


def main() -> None:
    arguments = parse_arguments()
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    end = tokenizer.token_to_id(END_OF_TEXT)
    prompt = tokenizer.encode(arguments.prompt).ids or [end]
    if len(prompt) > POSITIONS:
        sys.exit(f"The prompt has {len(prompt)} tokens, but the model takes at most {POSITIONS}")
    model = supple.compile(arguments.model or exported_model(), state="auto", threads=arguments.threads)
    random = np.random.default_rng(arguments.seed)
    choose = partial(sample, temperature=arguments.temperature, top_k=arguments.top_k, random=random)

    print(arguments.prompt, end="", flush=True)
    # A token may hold only part of a character, which the stream keeps back until the rest comes.
    stream = DecodeStream()
    times = [time.perf_counter()]
    for token in islice(generate(model, prompt, choose), arguments.tokens):
        times.append(time.perf_counter())
        if token == end:
            break
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print(flush=True)

    report = f"First token after {1e3 * (times[1] - times[0]):.0f} ms, from a prompt of {len(prompt)}"
    if later := len(times) - 2:
        report += f"; {later} more at {later / (times[-1] - times[1]):.1f} tokens per second"
    print(f"\n{report}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except supple.Error as error:
        sys.exit(f"{type(error).__name__}: {error}")
