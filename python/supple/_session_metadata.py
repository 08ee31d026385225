"""What a session tells of its model, as ONNX Runtime words it."""

from dataclasses import dataclass, field

from supple import _native
from supple._arrays import ELEMENT_TYPES, element_type_of
from supple._names import decode
from supple._signature import Declaration, TensorSpec

_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size is a number, a name, or None if it is free and has no name."""

    name: str
    type: str
    shape: list[int | str | None] = field(hash=False)


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def metadata_of(source: _native.Source) -> ModelMetadata:
    texts, version, entries = source.metadata()
    producer, graph_name, domain, description, graph_description = map(decode, texts)
    custom = {decode(key): decode(value) for key, value in entries.items()}
    return ModelMetadata(
        producer, graph_name, domain, description, graph_description, version or _NO_VERSION, custom
    )


def node_arg(declared: Declaration, known: TensorSpec, input_sizes: set[str]) -> NodeArg:
    """Fills in what the file leaves out from what is `known`: numbers, and names among `input_sizes`."""
    number = declared.element_type if known.dtype is None else element_type_of(known.dtype)
    text = f"tensor({ELEMENT_TYPES[number].onnx_name if number in ELEMENT_TYPES else 'undefined'})"
    text = f"seq({text})" if declared.is_sequence else text
    text = f"optional({text})" if declared.is_optional else text

    found = [size if isinstance(size, int) or size in input_sizes else None for size in known.shape or ()]
    if declared.shape is None:
        return NodeArg(known.name, text, [] if declared.is_sequence else found)
    stated = [(decode(size) or None) if isinstance(size, bytes) else size for size in declared.shape]
    if len(found) == len(stated):
        stated = [other if size is None else size for size, other in zip(stated, found, strict=True)]
    return NodeArg(known.name, text, [] if declared.is_sequence else stated)
