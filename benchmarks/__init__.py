"""Benchmarks, run from the checkout as `python -m benchmarks.NAME`. See docs/contributing/benchmarks.md."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

os.environ.setdefault("NUMBA_CACHE_DIR", str(ROOT / ".numba_cache"))
