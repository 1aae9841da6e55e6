import pytest

from dlclock_helpers.runs import series_run


@pytest.fixture(scope="session")
def run():
    """A grokked run at p = 41, shared with the notebooks through the cache. Do not change it."""
    return series_run(41)
