"""Check that every kernel compiles for 64-bit ARM, through LLVM's own target. No ARM code is run.

The kernels are compiled for this machine without any optional feature, which is the code that an ARM machine gets too.
LLVM then optimises each again for ARM, and turns it into instructions.
"""

import argparse
import gc
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from llvmlite import binding
from numba.extending import is_jitted

from benchmarks.measure import in_fresh_process
from benchmarks.report import print_table
from fastforest import compile as compiling

PROCESSORS = {"generic": "aarch64-unknown-linux-gnu", "apple-m1": "arm64-apple-darwin"}
_NOT_PORTABLE = re.compile(r"@llvm\.x86\.[\w.]+|\bcall [^@\n]*\basm\b[^\n]*")
_BRANCH_TO_SYMBOL = re.compile(r"^\tbl?\t([^.L]\S*)$", re.MULTILINE)
_COUNT_DOWN = """define internal i8 @count_down(ptr %count, i64 %step, i32 %condition) {
  %before = atomicrmw sub ptr %count, i64 %step monotonic
  %is_last = icmp eq i64 %before, %step
  %flag = zext i1 %is_last to i8
  ret i8 %flag
}"""


def with_portable_counts(code: str) -> str:
    """LLVM's code generator for x86 rewrites the IR of Numba's reference counting in place. This undoes that."""
    name = "@llvm.x86.atomic.sub.cc.i64"
    return re.sub(rf"declare i8 {name}.*", _COUNT_DOWN, code).replace(name, "@count_down")


def to_assembly(code: str, processor: str) -> str:
    """ARM assembly for LLVM IR. LLVM would end the process on an instruction of x86, so that is looked for first."""
    if found := _NOT_PORTABLE.search(code):
        raise ValueError(f"it has {found[0]}")
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(PROCESSORS[processor]).create_target_machine(processor, opt=2)
    module = binding.parse_assembly(re.sub(r'"target-(cpu|features)"="[^"]*"', "", code))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(module, builder)
    return machine.emit_assembly(module)


def added_calls(code: str, assembly: str) -> set[str]:
    """The functions that the instructions call and the IR does not. The ARM machine's libraries must have them."""
    return set(_BRANCH_TO_SYMBOL.findall(assembly)) - set(re.findall(r'@"?([^\s("]+)', code))


def compiled_kernels() -> Iterator[tuple[str, str]]:
    """The name and the IR of each signature that this process has compiled."""
    for kernel in [each for each in gc.get_objects() if is_jitted(each) and each.__module__.startswith("fastforest")]:
        for code in kernel.inspect_llvm().values():
            yield f"{kernel.__module__}.{kernel.__qualname__}", with_portable_counts(code)


def use_groups(*groups: str) -> None:
    for group in groups:
        print(f"Compiling {group}", flush=True)
        for _, step in compiling._GROUPS[group]():
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                step()


def translate(use: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Call `use`, and translate the kernels that it needed."""
    use(*arguments)
    names, faults, calls = [], [], set()
    for name, code in compiled_kernels():
        print(name, file=sys.stderr, flush=True)  # If LLVM ends the process, the last name is the cause.
        names.append(name)
        try:
            assembly = {processor: to_assembly(code, processor) for processor in PROCESSORS}
            calls |= added_calls(code, assembly["generic"])
        except (ValueError, RuntimeError) as error:
            faults.append(f"{name}: {error}")
    return {"kernels": names, "faults": faults, "calls": sorted(calls)}


def check(use: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """`translate` in a process with an empty cache, since a kernel that is loaded has no IR."""
    with tempfile.TemporaryDirectory() as cache:
        plain = {"NUMBA_CACHE_DIR": cache, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
        with mock.patch.dict(os.environ, plain):
            return in_fresh_process(translate, use, *arguments)


def main(argv: list[str] | None = None) -> int:
    parser, groups = argparse.ArgumentParser(description=__doc__), list(compiling._GROUPS)
    parser.add_argument("--groups", nargs="+", choices=groups, default=groups, help="as for fastforest.compile")
    found = check(use_groups, *parser.parse_args(argv).groups)
    row = [len(set(found["kernels"])), len(found["kernels"]), len(found["faults"]), ", ".join(found["calls"]) or "-"]
    title = f"LLVM {binding.llvm_version_info[0]}, for {' and '.join(PROCESSORS.values())}"
    print_table(title, ["kernels", "signatures", "faults", "library calls that LLVM added"], [row])
    print(*found["faults"], sep="\n")
    return int(bool(found["faults"]))


if __name__ == "__main__":
    sys.exit(main())
