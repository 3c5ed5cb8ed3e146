"""Real processes that start quickly: forks of a server that has imported Numba, but not fastforest."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

PACKAGE = Path(__file__).parents[2] / "fastforest"

# Each line of input asks for some jobs, which run at the same time. The answer is their exit codes.
SERVER = """
import json, os, sys, traceback
import joblib, numba
from numba.core.registry import cpu_target

if sys.argv[1] == "warm":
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
    """A warm server has also set up the compiler, which saves time but fixes the processor that it compiles for."""

    def __init__(self, *, is_warm):
        # The tests set what they need of Numba's variables themselves.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        self.process = subprocess.Popen(
            [sys.executable, "-B", "-c", SERVER, "warm" if is_warm else "cold"],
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
        from fastforest.jit.decorators import kernel, lean_kernel

        @lean_kernel
        def scale(number):
            return helpers.scaled(number)

        @lean_kernel
        def measure(shapes):
            return shapes[0].area()

        @lean_kernel
        def element(array, index):
            return array[index]

        @kernel
        def zeros(size):
            return np.zeros(size)

        def call(compiled, *arguments):
            print(compiled(*arguments), "compiled" if compiled.stats.cache_misses else "loaded")
    """,
}


class TinyPackage:
    """A copy of fastforest.jit inside a package of tiny kernels, with a cache of its own."""

    def __init__(self, folder, server):
        self.folder, self.server, self.cache = folder, server, folder / "cache" / "fastforest"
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

    def race(self, *scripts, **environment):
        return self.server.run(self.folder, scripts, self.environment | environment)

    def run(self, script, *, before="", **environment):
        """What a process prints that runs `before`, imports the kernels and runs the script. It must succeed."""
        whole = "\n".join([textwrap.dedent(before), "from fastforest.kernels import *", textwrap.dedent(script)])
        (outcome,) = self.race(whole, **environment)
        assert outcome.exit_code == 0, outcome.output
        return outcome.output
