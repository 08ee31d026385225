"""An HTTP service that embeds sentences, on Flask.

    supple compile model.onnx -o minilm.supple --padding-mask attention_mask
    gunicorn --chdir examples --workers 2 'serve:create_app("/path/minilm.supple", "/path/tokenizer.json", 1)'
    curl localhost:8000/embed --json '{"texts": ["The cat is asleep."]}'

Each worker maps the same file, so they share one copy of the weights and none compiles. `python serve.py`
takes the same two paths, and runs Flask's own server for development.
"""

import argparse
from typing import Any

import numpy as np
import supple
from flask import Flask, request
from numpy.typing import NDArray
from tokenizers import Tokenizer

MOST_TEXTS = 64
MOST_TOKENS = 256
MOST_BYTES = 1 << 20


def embed(model: supple.Model, tokenizer: Tokenizer, texts: list[str]) -> NDArray[np.float32]:
    """The mean of each text's token vectors, scaled to a length of 1."""
    encodings = tokenizer.encode_batch(texts)
    ids = np.array([encoding.ids for encoding in encodings], np.int64)
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    tokens = model.run({spec.name: feeds[spec.name] for spec in model.inputs})[model.outputs[0].name]
    sums = (tokens * mask[..., None].astype(np.float32)).sum(axis=1)
    embeddings: NDArray[np.float32] = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)
    return embeddings


def create_app(model_path: str, tokenizer_path: str, threads: int | None = None) -> Flask:
    model = supple.load(model_path, threads=threads)
    tokenizer = Tokenizer.from_file(tokenizer_path)
    # To the longest text of each request: the model takes any length.
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MOST_BYTES

    @app.post("/embed")
    def embed_texts() -> tuple[dict[str, Any], int]:
        body = request.get_json(force=True, silent=True)
        texts = body.get("texts") if isinstance(body, dict) else None
        if not isinstance(texts, list) or not 0 < len(texts) <= MOST_TEXTS or set(map(type, texts)) != {str}:
            return {"error": f'send JSON such as {{"texts": ["..."]}}, with 1 to {MOST_TEXTS} texts'}, 400
        # JSON can spell half of a surrogate pair, which the tokenizer refuses.
        texts = [text.encode(errors="replace").decode() for text in texts]
        return {"embeddings": embed(model, tokenizer, texts).tolist()}, 200

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description="An HTTP service that embeds sentences.")
    parser.add_argument("model", help="a .supple file")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    create_app(arguments.model, arguments.tokenizer).run("127.0.0.1", arguments.port)


if __name__ == "__main__":
    main()
