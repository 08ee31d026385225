"""The operators that the audit and the tests try, with each framework's own function for them."""

from supple.audit._cases import Row
from supple.audit._catalogue import extensions, layers, movement, pointwise, reductions, selection, windows

FAMILIES = {
    "functions": pointwise.FUNCTIONS,
    "activations": pointwise.ACTIVATIONS,
    "arithmetic and logic": pointwise.ARITHMETIC,
    "reductions": reductions.REDUCTIONS,
    "movement": movement.MOVEMENT,
    "indexing": selection.INDEXING,
    "sorting and selection": selection.SELECTION,
    "products": layers.PRODUCTS,
    "norms and losses": layers.NORMS,
    "sequence models": layers.SEQUENCE_MODELS,
    "windows": windows.WINDOWS,
    "sampling and signals": windows.SAMPLING,
    "quantisation": extensions.QUANTISATION,
    "extensions": extensions.EXTENSIONS,
}

ENTRIES = {entry.name: entry for entries in FAMILIES.values() for entry in entries}


def catalogue_rows() -> list[Row]:
    return [entry.row(family) for family, entries in FAMILIES.items() for entry in entries]
