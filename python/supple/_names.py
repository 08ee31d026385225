"""A model's names are bytes. Those that are not UTF-8 survive as lone surrogates, as file names do."""

import json
from collections.abc import Iterable

from supple._errors import InputError


def decode(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def encode(text: object, what: str) -> bytes:
    if not isinstance(text, str):
        raise InputError(f"{what} must be a str, not {type(text).__name__}")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise InputError(f"{what} is not valid Unicode: {text!r}") from error


def encode_all(texts: object, what: str) -> tuple[bytes, ...]:
    """One name, several, or None."""
    if texts is None or isinstance(texts, str):
        return () if texts is None else (encode(texts, what),)
    if not isinstance(texts, Iterable):
        raise InputError(f"{what} must be a name or a list of them, not {type(texts).__name__}")
    return tuple(encode(text, f"a name in {what}") for text in texts)


def quote(name: object) -> str:
    """A name as messages show it."""
    return json.dumps(name, ensure_ascii=not name.isprintable()) if isinstance(name, str) else repr(name)
