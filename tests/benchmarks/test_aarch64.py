"""The check that kernels compile for ARM, on the few kernels of one prediction."""

import pytest

import fastforest as ff
from benchmarks import aarch64

DIVISION = """
define i128 @divide(i128 %a, i128 %b) {
  %quotient = udiv i128 %a, %b
  ret i128 %quotient
}
"""


def test_the_kernels_of_a_prediction_become_arm_instructions():
    X = [[float(row)] for row in range(64)]
    found = aarch64.check(ff.RandomForestRegressor(2, random_state=0).fit(X, range(64)).predict, X)
    assert any(name.startswith("fastforest.predict") for name in found["kernels"])
    assert found["faults"] == []


def test_a_call_that_only_the_instructions_make_is_found():
    assembly = aarch64.to_assembly(DIVISION, "generic")
    assert aarch64.added_calls(DIVISION, assembly) == {"__udivti3"}


@pytest.mark.parametrize("call", ["@llvm.x86.sse2.pause()", 'asm "pause", ""()'])
def test_an_instruction_of_x86_is_named(call):
    with pytest.raises(ValueError, match="it has .*pause"):
        aarch64.to_assembly(f"define void @wait() {{\n  call void {call}\n  ret void\n}}", "apple-m1")
