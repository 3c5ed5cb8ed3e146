"""The peers of the survival and causal forests. Each runs as a program of its own, so it may live in any environment.

A job is a folder. It holds arrays as files of doubles, and `settings` with a line NAME=NUMBER for each setting. The
peer adds its results as NAME.out, and `seconds.out` last. That is the time of the fit alone, on one thread.
"""

import argparse
import hashlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

HERE = Path(__file__).parent
Results = dict[str, np.ndarray]


class Job(NamedTuple):
    arrays: dict[str, Any]
    settings: dict[str, float]


class Peer(NamedTuple):
    name: str
    program: str  # Rscript, or a Python interpreter
    script: str
    method: str

    def is_installed(self) -> bool:
        """Whether it can run. If not, this says that it is skipped."""
        found = shutil.which(self.program) and not subprocess.run(self._command(), capture_output=True).returncode
        if not found:
            print(f"Skipping {self.name}: {self.program} cannot load it. See --rscript and --peer-python.")
        return bool(found)

    def run(self, jobs: Sequence[Job], keep: Path | None = None) -> list[Results]:
        """Each job's results. Those in the folder `keep` are not worked out again, and new ones stay there."""
        with tempfile.TemporaryDirectory() as temporary:
            folders = [self._write(job, keep or Path(temporary)) for job in jobs]
            if pending := [str(folder) for folder in folders if not (folder / "seconds.out").exists()]:
                done = subprocess.run([*self._command(), *pending], capture_output=True, text=True)
                if done.returncode:
                    raise RuntimeError(f"{self.name} ended with status {done.returncode}: {done.stderr.strip()}")
            return [{path.stem: np.fromfile(path) for path in folder.glob("*.out")} for folder in folders]

    def _command(self) -> list[str]:
        return [self.program, str(HERE / self.script), self.method]

    def _write(self, job: Job, parent: Path) -> Path:
        # Matrices go by columns, as R has them.
        files = {name: np.asarray(array, np.float64).T.tobytes() for name, array in job.arrays.items()}
        files["settings"] = "".join(f"{name}={value:.17g}\n" for name, value in job.settings.items()).encode()
        folder = parent.resolve() / f"{self.method}-{hashlib.sha256(b''.join(files.values())).hexdigest()[:16]}"
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return folder


def add_peer_options(parser: argparse.ArgumentParser, parts: list[str]) -> None:
    add = parser.add_argument
    add("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    add("--rscript", default="Rscript", metavar="PROGRAM", help="an Rscript that has the package grf")
    add("--peer-python", default=sys.executable, metavar="PROGRAM", help="a Python that has the other peer")
    add("--keep", type=Path, metavar="FOLDER", help="keeps the peers' predictions for later runs, but never a time")
