import os
from collections import defaultdict
from pathlib import Path

import pytest

import mxq
from mxq_testing.backends import BACKENDS, LOWERINGS, can_run_on_host
from mxq_testing.mocks.drivers import build_mock_driver
from mxq_testing.paths import BUILD_DIRECTORY, SHARED_DIRECTORY


@pytest.fixture(scope="session", autouse=True)
def _use_private_cache(tmp_path_factory):
    os.environ["MXQ_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each case of a sweep as exhaustive, except a few that use every parameter value."""
    sweeps = defaultdict(dict)
    for item in items:
        if item.get_closest_marker("sweep"):
            values = item.callspec.params.items()
            sweeps[item.function][item] = {(name, repr(value)) for name, value in values}
    for unused_values in sweeps.values():
        while any(unused_values.values()):
            used = unused_values.pop(max(unused_values, key=lambda item: len(unused_values[item])))
            for values in unused_values.values():
                values -= used
        for item in unused_values:
            item.add_marker("exhaustive")


def _get_backend(name):
    if not can_run_on_host(BACKENDS[name].target):
        pytest.skip(f"this CPU lacks the instructions of {BACKENDS[name].target}")
    return BACKENDS[name]


@pytest.fixture(scope="session", params=LOWERINGS)
def lowering(request):
    """The generated kernels for the host CPU and for a GPU, and the portable lowering."""
    return _get_backend(request.param)


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    """Every lowering, including the kernels for older x86 CPUs."""
    return _get_backend(request.param)


@pytest.fixture(scope="session")
def numerics_directory():
    """The directory of third-party test vectors, which are not part of the repository."""
    directory = Path(os.environ.get("MXQ_NUMERICS", SHARED_DIRECTORY / "numerics"))
    if not directory.is_dir():
        pytest.skip(f"no third-party test data in {directory}")
    return directory


@pytest.fixture(scope="module")
def driver(request, tmp_path_factory):
    """The environment of a process that loads a mock driver: CUDA's, unless parametrized."""
    return build_mock_driver(getattr(request, "param", "cuda"), tmp_path_factory.mktemp("driver"))


@pytest.fixture
def set_num_threads():
    """Yields `mxq.set_num_threads`, and restores the thread count after the test."""
    before = mxq.get_num_threads()
    yield mxq.set_num_threads
    mxq.set_num_threads(before)


@pytest.fixture(scope="session")
def build_directory():
    return BUILD_DIRECTORY
