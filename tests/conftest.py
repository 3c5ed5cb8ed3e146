import gc
import os
import signal
from pathlib import Path

import pytest

pytest_plugins = ["tests.kernel_coverage"]

ROOT = Path(__file__).parents[1]

os.environ.setdefault("NUMBA_CACHE_DIR", str(ROOT / ".numba_cache"))
os.environ["MPLBACKEND"] = "Agg"
# A job that a shell starts in the background ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """The tests and the imported libraries stay alive, so the garbage collector need not go through them again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of larger public data sets beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
