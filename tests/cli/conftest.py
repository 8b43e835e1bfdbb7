import pytest
from typer.testing import CliRunner

from react_agent.cli import app


@pytest.fixture
def cli(server, tmp_path, monkeypatch):
    """Runs a command in an empty folder, with the loopback server as its model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REACT_AGENT_MODEL", "openai:gpt-4o")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key-123456")
    monkeypatch.setenv("COLUMNS", "160")
    return lambda *args, **options: CliRunner().invoke(
        app, list(map(str, args)), catch_exceptions=False, **options
    )
