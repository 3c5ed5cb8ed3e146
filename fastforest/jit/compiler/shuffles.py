"""The LLVM IR that picks bytes from vectors of 16, which NEON and all but the oldest x86 do in one instruction."""

from typing import Any

from llvmlite import binding, ir

from fastforest.jit import settings
from fastforest.jit.compiler.vectors import call_llvm, joined, picked

_BYTE = ir.IntType(8)


def byte_shuffle() -> tuple[str, int] | None:
    """The instruction, and how many bytes it picks."""
    if binding.get_process_triple().startswith(("aarch64", "arm64")):
        return "llvm.aarch64.neon.tbl1.v16i8", 16
    by_feature = {
        "+avx512bw": ("llvm.x86.avx512.pshuf.b.512", 64),
        "+avx2": ("llvm.x86.avx2.pshuf.b", 32),
        "+ssse3": ("llvm.x86.ssse3.pshuf.b.128", 16),
    }
    return next((found for feature, found in by_feature.items() if settings.first().processor.has(feature)), None)


def spread_to_bytes(builder: Any, firsts: Any) -> Any:
    """The places of the four bytes of each int32, from the place of its first, which is below 256."""
    each = ir.VectorType(_BYTE, 4 * firsts.type.count)
    repeated = picked(builder, builder.bitcast(firsts, each), [place & -4 for place in range(each.count)])
    return builder.add(repeated, each([0, 1, 2, 3] * firsts.type.count))


def pick_bytes(builder: Any, windows: list[Any], places: Any) -> Any:
    """Each 16 of the `places` pick from one of the `windows`. A place outside its window gives 0."""
    (name, width), each = byte_shuffle() or ("", 0), places.type
    if "x86" in name:  # x86 gives 0 only for a place with its highest bit set, which this sets from 16 on.
        places = call_llvm(builder, f"llvm.uadd.sat.v{each.count}i8", each, places, each([0x70] * each.count))
    found = []
    for at in range(0, each.count, width):
        window = joined(builder, windows[at // 16 : (at + width) // 16])
        found.append(call_llvm(builder, name, window.type, window, picked(builder, places, range(at, at + width))))
    return joined(builder, found)
