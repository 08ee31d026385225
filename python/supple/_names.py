"""A model's names are bytes. Those that are not UTF-8 survive as lone surrogates, as file names do."""

import json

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


def quote(name: object) -> str:
    """A name as messages show it."""
    return json.dumps(name, ensure_ascii=not name.isprintable()) if isinstance(name, str) else repr(name)
