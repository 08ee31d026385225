"""PyTorch's own catalogue of operators, through the backend. `make test-op-db` runs this."""

import argparse
import logging
import sys
import textwrap
import warnings
from collections import defaultdict
from pathlib import Path
from unittest import mock

import torch
from supple._adapters.reports import listening
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map_only

PAGE = Path(__file__).parents[2] / "docs" / "pytorch-operators.md"
ENTRIES = {entry.full_name: entry for entry in op_db if torch.float32 in entry.supported_dtypes("cpu")}
COMPILED, FALLS_BACK, UNTRACED, WRONG = "Compiled", "Falls back", "Not handed over", "Wrong"
MEANINGS = {
    COMPILED: "Every sample ran with no fallback, and matched. A view needs no kernel, and counts here.",
    FALLS_BACK: "PyTorch ran some or all of the operators of some sample, and every sample matched.",
    UNTRACED: 'Dynamo gave Supple no graph, or the entry fails just as much with `backend="aot_eager"`.',
    WRONG: "A sample did not match.",
}
# Dynamo does not trace the catalogue's wrapper, which only sets a seed as `_run` does.
_UNWRAPPED = mock.patch(
    "torch.testing._internal.common_methods_invocations.wrapper_set_seed",
    lambda function, *arguments, **keywords: function(*arguments, **keywords),
)


def _run(function, sample):
    given = tree_map_only(
        torch.Tensor,
        lambda x: x.clone() if x.layout == torch.strided and x.is_contiguous() else x,
        (sample.input, sample.args, sample.kwargs),
    )
    torch.manual_seed(0)
    return function(given[0], *given[1], **given[2])


def _mismatch(entry, sample, backend):
    def call(*arguments, **keywords):
        return entry.op(*arguments, **keywords)

    torch._dynamo.reset()
    try:
        expected = _run(call, sample)
        actual = _run(torch.compile(call, backend=backend), sample)
        if "empty" in entry.name:
            actual, expected = actual.shape, expected.shape
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    except Exception as error:
        return " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return None


def judge(entry, most_samples):
    """The verdict, and a detail. The samples are spread over all that the entry has."""
    torch.manual_seed(0)
    samples = list(entry.sample_inputs("cpu", torch.float32))
    with listening() as seen, _UNWRAPPED, warnings.catch_warnings(action="ignore"):
        for sample in samples[:: max(-(-len(samples) // most_samples), 1)]:
            if mismatch := _mismatch(entry, sample, "supple"):
                return (UNTRACED if _mismatch(entry, sample, "aot_eager") else WRONG), mismatch
    if seen.fallbacks:
        return FALLS_BACK, str(seen.fallbacks[0]).partition("\n")[0]
    return (COMPILED if seen.graph_count else UNTRACED), ""


def _write_page(verdicts, most_samples):
    lines = [
        "# PyTorch's operators",
        "",
        f"`make test-op-db` writes this page. It runs up to {most_samples} float32 samples of each entry",
        f"in the `op_db` of PyTorch {torch.__version__.partition('+')[0]} through `torch.compile`,",
        "and compares them with eager mode to 1e-4.",
    ]
    for verdict, meaning in MEANINGS.items():
        names = ", ".join(f"`{name}`" for name in sorted(verdicts[verdict])) or "None."
        lines += ["", f"## {verdict}: {len(verdicts[verdict])}", "", meaning, "", textwrap.fill(names, 120)]
    PAGE.write_text("\n".join(lines) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="with any, the page stays as it is")
    parser.add_argument("--samples", type=int, default=4, help="the most for each entry")
    arguments = parser.parse_args()
    logging.disable(logging.CRITICAL)
    verdicts = defaultdict(list)
    for name in arguments.names or ENTRIES:
        verdict, detail = judge(ENTRIES[name], arguments.samples)
        verdicts[verdict].append(name)
        print(f"{verdict}: {name} {detail}", flush=True)
    if not arguments.names:
        _write_page(verdicts, arguments.samples)
    return 1 if verdicts[WRONG] else 0


if __name__ == "__main__":
    sys.exit(main())
