import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from benchmarks import offair

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def public_data():
    if not offair.DATA.is_dir():
        pytest.skip("BLINDARRAY_DATA does not name the public recordings")
    return offair.DATA


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
