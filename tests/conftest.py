import gc
import os

import pytest

from react_agent.providers import retry_after
from tests import browser
from tests import postgres as postgres_server
from tests.server import Server


def pytest_configure():
    os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"  # It samples every 10 ms.


@pytest.fixture(scope="module", autouse=True)
def _short_garbage_collections():
    # A full collection would scan all that earlier tests have imported, and stall a timed test.
    gc.collect()
    gc.freeze()


@pytest.fixture
def server(tmp_path, monkeypatch):
    # Each new HTTP client would spend 70 ms loading certificates, which plain HTTP does not need.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with Server() as running:
        yield running


@pytest.fixture(autouse=True)
def _own_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("REACT_AGENT_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture(autouse=True)
def _no_earlier_retry_after():
    retry_after._held_until.clear()  # Another test's server may have had the same port.


@pytest.fixture
def page():
    with browser.new_page() as tab:
        yield tab


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    """A notebook in JupyterLab, which a module's tests share. They cannot also use `page`."""
    with browser.new_notebook(tmp_path_factory.mktemp("lab")) as opened:
        yield opened


@pytest.fixture(scope="session")
def _postgres_url():
    if postgres_server.programs() is None:
        pytest.skip("PostgreSQL is not installed, so its tests are skipped.")
    with postgres_server.running() as url:
        yield url


@pytest.fixture
def postgres(_postgres_url):
    """The URL of an empty database."""
    with postgres_server.new_database(_postgres_url) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    is_sqlite = request.param == "sqlite"
    return tmp_path / "runs.db" if is_sqlite else request.getfixturevalue("postgres")
