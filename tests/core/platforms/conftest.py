import pytest
from filelock import FileLock

from support.wine import shared_prefix


@pytest.fixture(scope="session")
def wine(pytestconfig):
    return shared_prefix(pytestconfig)


@pytest.fixture
def room_for_asan(tmp_path_factory):
    """Under Wine, a process with ASan takes 4.5 GiB, so such tests take turns."""
    with FileLock(tmp_path_factory.getbasetemp().parent / "wine-asan.lock"):
        yield
