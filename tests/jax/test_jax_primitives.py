"""Each case compiles whole, and gives JAX's results at changing sizes."""

import jax
import pytest
import supple
import supple.jax
from comparing import assert_same, make_inputs
from jax_cases import CASES

SIZES = [{"n": 5, "m": 7}, {"n": 18, "m": 4}]


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    function, specs = CASES[name]
    compiled = supple.jax.jit(function, shapes=[spec[2:] for spec in specs], strict=True)
    counts = []
    for sizes in SIZES:
        inputs = make_inputs(specs, sizes)
        assert_same(jax.tree.leaves(compiled(*inputs)), jax.tree.leaves(jax.jit(function)(*inputs)))
        counts.append(supple.stats()["compilations"])
    assert counts[0] == counts[-1]
