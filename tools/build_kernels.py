"""Compile kernels into an unpacked wheel: `python build_kernels.py FOLDER common|native|all`.

One process runs `fastforest.compile` for this machine's level, which shows what kernels there are. Further processes
compile that list for the other levels without running it, so any machine can build for all of them.
"""

import gzip
import json
import os
import pickle
import runpy
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

KERNEL_LIST = "kernels.pickle"


def find_and_compile(*groups: str) -> None:
    from fastforest import compile as command
    from fastforest.jit import loader, sources

    command.fill_cache(list(groups or command.GROUPS))
    Path(KERNEL_LIST).write_bytes(pickle.dumps(list(loader.addresses)))
    texts = sources.texts(module for kernel in loader.addresses for module in kernel.modules())
    Path("fastforest", sources.SHIPPED_SOURCES).write_bytes(gzip.compress(json.dumps(texts).encode(), mtime=0))


def compile_listed() -> None:
    from fastforest.jit import loader

    for kernel in pickle.loads(Path(KERNEL_LIST).read_bytes()):
        loader.object_code(kernel)
    if loader.unstored:
        sys.exit(f"Cannot store {loader.unstored[0]}")


def build(folder: Path, choice: str) -> None:
    processors = runpy.run_path(str(folder / "fastforest" / "jit" / "processors.py"))
    host = processors["host"]()
    own = next(iter(processors["levels_of"](host)), host)
    others = [level for level in processors["LEVELS"].values() if level != own and choice == "all"]

    with tempfile.TemporaryDirectory() as scratch:

        def run(level: Any, cache: Path, *arguments: str) -> None:
            """Each level has a cache of its own, where it cannot find a lower level's kernel and take that."""
            path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
            environment = os.environ | level.environment() | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": path}
            subprocess.run([sys.executable, "-B", __file__, *arguments], check=True, cwd=scratch, env=environment)

        run(own, Path(scratch), "--find", *(["forests"] if choice == "common" else []))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda level: run(level, Path(tempfile.mkdtemp(dir=scratch)), "--listed"), others))
        shipped = folder / "fastforest" / "shipped_kernels"
        shipped.mkdir()
        for file in Path(scratch).glob("**/fastforest/*"):
            shutil.copy(file, shipped)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--find", *groups]:
            find_and_compile(*groups)
        case ["--listed"]:
            compile_listed()
        case [folder, choice]:
            build(Path(folder).resolve(), choice)
