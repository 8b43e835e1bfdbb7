import pytest

from react_agent import TerminationMonitor


@pytest.fixture
def db(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture(params=["memory", "sqlite"])
def target(request):
    return None if request.param == "memory" else request.getfixturevalue("db")


@pytest.fixture
def monitor(target):
    with TerminationMonitor(target) as opened:
        yield opened
