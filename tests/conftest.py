import gc
import os
import shutil

import pytest

from tests import postgres as postgres_server
from tests.server import Server


def pytest_configure():
    os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"  # It samples every 10 ms.


def pytest_collection_finish():
    # A full garbage collection would scan all imported modules, and pause a test for 0.2 s.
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


@pytest.fixture
def page():
    """A tab in the Chromium that is on the PATH."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Browser tests need Chromium on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield browser.new_page(viewport={"width": 1200, "height": 900})
        browser.close()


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
