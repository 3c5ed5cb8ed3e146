import os

import pytest

from tests.jit.forks import Server, TinyPackage


@pytest.fixture(scope="module")
def server():
    if not hasattr(os, "fork"):
        pytest.skip("these processes are made by fork")
    with Server() as server:
        yield server


@pytest.fixture
def tiny(tmp_path, server):
    return TinyPackage(tmp_path, server)
