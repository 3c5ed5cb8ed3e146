"""Benchmarks, run from the checkout as `python -m benchmarks.NAME`; docs/benchmarks.md gives the method."""

import hashlib
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Numba's cache misses edits to callees in other files, and would let a benchmark time yesterday's kernels.
_sources = b"".join(path.read_bytes() for path in sorted((ROOT / "fastforest").rglob("*.py")))
os.environ.setdefault("NUMBA_CACHE_DIR", str(ROOT / ".numba_cache" / hashlib.sha256(_sources).hexdigest()[:16]))
