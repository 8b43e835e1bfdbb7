import pytest

from react_agent import TerminationMonitor


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def target(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return None if request.param == "memory" else tmp_path / "runs.db"


@pytest.fixture
def monitor(target):
    with TerminationMonitor(target) as opened:
        yield opened
