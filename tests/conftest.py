import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# They run whole recipes. They go first, so that no worker is left with one at the end.
LONG = {"test_faults", "test_recipe", "test_walkthrough", "test_training", "test_sea_data"}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONG)


@pytest.fixture(scope="module", autouse=True)
def _own_core(request):
    """Beside another worker, BLAS threads spin while they wait for a core."""
    cores, worker = os.sched_getaffinity(0), os.environ.get("PYTEST_XDIST_WORKER")
    if worker and request.path.stem in LONG:
        os.sched_setaffinity(0, {sorted(cores)[int(worker.removeprefix("gw")) % len(cores)]})
    yield
    os.sched_setaffinity(0, cores)
