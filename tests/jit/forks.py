"""Real processes that start quickly: forks of a server that has imported Numba, but not fastforest."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import fastforest

PACKAGE = Path(fastforest.__file__).parent

# Each line of input asks for some jobs, which run at the same time. The answer is their exit codes.
SERVER = """
import json, os, sys, traceback
import joblib, numba
from numba.core.registry import cpu_target

cpu_target.target_context.refresh()
for line in sys.stdin:
    children = []
    for job in json.loads(line):
        if child := os.fork():
            children.append(child)
            continue
        try:
            os.dup2(os.open(job["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
            os.dup2(1, 2)
            os.environ.update(job["environment"])
            numba.config.reload_config()
            sys.path.insert(0, job["folder"])
            exec(job["code"], {"__name__": "__main__"})
            sys.stdout.flush()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]), flush=True)
"""


class Outcome(NamedTuple):
    exit_code: int
    output: str


class Server:
    """It has also set up Numba's compiler, which saves each of its forks the time."""

    def __init__(self):
        # The tests set what they need of Numba's variables themselves.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        self.process = subprocess.Popen(
            [sys.executable, "-B", "-c", SERVER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | {"OPENBLAS_NUM_THREADS": "1"},
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.communicate()

    def run(self, folder, scripts, environment):
        """Run the scripts side by side, each in a process that imports from the folder."""
        logs = [folder / f"{number}.log" for number in range(len(scripts))]
        jobs = [
            {"code": textwrap.dedent(script), "log": str(log), "folder": str(folder), "environment": environment}
            for script, log in zip(scripts, logs, strict=True)
        ]
        print(json.dumps(jobs), file=self.process.stdin, flush=True)
        exit_codes = json.loads(self.process.stdout.readline())
        return [Outcome(code, log.read_text().strip()) for code, log in zip(exit_codes, logs, strict=True)]


# Tiny kernels, with every kind of dependency that the real ones have.
TINY_MODULES = {
    "__init__": "import fastforest.jit\n",
    "constants": "FACTOR = 2\n",
    "unrelated": "SIZE = 1\n",
    "helpers": """
        from fastforest.constants import FACTOR
        from fastforest.jit.decorators import helper

        @helper
        def scaled(number):
            return FACTOR * number
    """,
    "shapes": """
        from fastforest.jit.records import Record

        class Square(Record):
            side: int

            def area(self):
                return self.side * self.side
    """,
    "kernels": """
        import numpy as np
        from fastforest import helpers
        from fastforest.jit.decorators import kernel

        @kernel
        def scale(number):
            return helpers.scaled(number)

        @kernel
        def measure(shapes):
            return shapes[0].area()

        @kernel
        def element(array, index):
            return array[index]

        def call(function, *arguments):
            from fastforest.jit import loader

            n_compiled = len(loader.compiled)
            print(function(*arguments), "compiled" if len(loader.compiled) > n_compiled else "loaded")
    """,
}


class TinyPackage:
    """A copy of fastforest.jit inside a package of tiny kernels, with a cache of its own."""

    def __init__(self, folder, server):
        self.folder, self.server, self.cache = folder, server, folder / "cache" / "fastforest"
        self.shipped = folder / "fastforest" / "shipped_kernels"
        self.environment = {"NUMBA_CACHE_DIR": str(self.cache.parent)}
        shutil.copytree(PACKAGE / "jit", folder / "fastforest" / "jit", ignore=shutil.ignore_patterns("__pycache__"))
        for name, text in TINY_MODULES.items():
            self.path(name).write_text(textwrap.dedent(text))

    def path(self, module):
        return self.folder / "fastforest" / f"{module}.py"

    def edit(self, module, old, new):
        text = self.path(module).read_text()
        assert old in text
        self.path(module).write_text(text.replace(old, new))

    def entries(self):
        return sorted(self.cache.glob("*.kernel"))

    def ship(self, script, **environment):
        """Run a script, and move the kernels that it compiled into the package, as the build of a wheel does."""
        texts = """
            import gzip, json
            from fastforest.jit import cache, loader, sources
            texts = sources.texts(module for kernel in loader.addresses for module in kernel.modules())
            (cache.folders()[0] / sources.SHIPPED_SOURCES).write_bytes(gzip.compress(json.dumps(texts).encode()))
        """
        self.run(script + textwrap.dedent(texts), **environment)
        shutil.copytree(self.cache, self.shipped, dirs_exist_ok=True)
        shutil.rmtree(self.cache)

    def delete_sources(self, optimize=0):
        """Leave only .pyc files."""
        compileall.compile_dir(self.folder / "fastforest", quiet=1, legacy=True, optimize=optimize)
        for path in (self.folder / "fastforest").rglob("*.py"):
            path.unlink()

    def start(self, script, *options, **keywords):
        """`run` in a new interpreter, which has not imported Numba."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        command = [sys.executable, "-B", *options, "-c", f"from fastforest.kernels import *\n{script}"]
        environment |= self.environment
        return subprocess.check_output(command, cwd=self.folder, env=environment, text=True, **keywords).strip()

    def race(self, *scripts, **environment):
        return self.server.run(self.folder, scripts, self.environment | environment)

    def run(self, script, *, before="", **environment):
        """What a process prints that runs `before`, imports the kernels and runs the script. It must succeed."""
        whole = "\n".join([textwrap.dedent(before), "from fastforest.kernels import *", textwrap.dedent(script)])
        (outcome,) = self.race(whole, **environment)
        assert outcome.exit_code == 0, outcome.output
        return outcome.output


SCALE = "call(scale, 21)"
DAMAGE = {
    "empty": lambda sound, other: b"",
    "cut short": lambda sound, other: sound[: len(sound) // 2],
    "a bit flipped": lambda sound, other: sound[:999] + bytes([sound[999] ^ 1]) + sound[1000:],
    "another entry": lambda sound, other: other,
}
