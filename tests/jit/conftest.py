import os

import pytest

from tests.jit.forks import Server, TinyPackage


def serve(*, is_warm):
    if not hasattr(os, "fork"):
        pytest.skip("these processes are made by fork")
    with Server(is_warm=is_warm) as server:
        yield server


@pytest.fixture(scope="module")
def warm_server():
    yield from serve(is_warm=True)


@pytest.fixture(scope="module")
def cold_server():
    yield from serve(is_warm=False)


@pytest.fixture
def tiny(tmp_path, warm_server):
    return TinyPackage(tmp_path, warm_server)


@pytest.fixture
def cold_tiny(tmp_path, cold_server):
    """Its processes set up the compiler themselves, so they obey every one of Numba's variables."""
    return TinyPackage(tmp_path, cold_server)
