"""A plugin that fails a run in which a test needed a kernel that wheels do not ship.

Wheels ship what `python -m fastforest.compile` finds, which a test in test_compile.py reports. Reports carry both
lists, because tests run in several processes. A test that calls kernels as no user can is marked `unshipped_kernels`.
"""

import pytest

from fastforest.jit import loader

_reported = set()
_shipped, _first_users = set(), {}


@pytest.fixture(autouse=True)
def report_new_kernels(request):
    yield
    new = loader.addresses.keys() - _reported
    _reported.update(new)
    ours = [kernel for kernel in new if all(module.startswith("fastforest.") for module in kernel.modules())]
    if not request.node.get_closest_marker("unshipped_kernels"):
        request.node.user_properties.append(("used kernels", list(map(str, ours))))


def pytest_runtest_logreport(report):
    properties = dict(report.user_properties)
    _shipped.update(properties.get("shipped kernels", ()))
    _first_users.update(dict.fromkeys(properties.get("used kernels", ()), report.nodeid))


def _unshipped():
    return sorted(_first_users.keys() - _shipped) if _shipped else []


def pytest_sessionfinish(session):
    if _unshipped() and not hasattr(session.config, "workerinput"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    for kernel in _unshipped():
        message = f"FAILED {_first_users[kernel]} - no step in fastforest/compile.py ships {kernel}"
        terminalreporter.write_line(message, red=True)
