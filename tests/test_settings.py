import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from react_agent.errors import SetupError
from react_agent.settings import Settings, export_env_file, load_settings

EXAMPLE = Path(__file__).parents[1] / ".env.example"


@pytest.fixture(autouse=True)
def env_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with patch.dict(os.environ, {"HOME": str(tmp_path)}, clear=True):
        yield tmp_path / ".env"


def test_the_default_model_is_local():
    assert load_settings().model == "local"


def test_the_environment_wins_over_the_file(env_file):
    env_file.write_text("REACT_AGENT_MODEL=openai:file\nREACT_AGENT_THREADS=3\n")
    os.environ["REACT_AGENT_MODEL"] = "openai:environment"
    settings = load_settings()
    assert (settings.model, settings.threads) == ("openai:environment", 3)


def test_unknown_keys_and_empty_values_are_ignored(env_file):
    env_file.write_text("OTHER=1\nREACT_AGENT_TYPO=1\nREACT_AGENT_THREADS=\nOPENAI_API_KEY=\n")
    os.environ["REACT_AGENT_MODEL"] = ""
    settings = load_settings()
    assert (settings.model, settings.threads, settings.openai_api_key) == ("local", None, None)


def test_the_example_file_names_every_setting_and_changes_none(env_file):
    defaults = load_settings()
    env_file.write_text(EXAMPLE.read_text())
    assert load_settings() == defaults
    assert all(f"{name.upper()}=" in EXAMPLE.read_text() for name in Settings.model_fields)


def test_the_key_is_read_past_a_byte_order_mark_and_never_shown(env_file):
    env_file.write_text("OPENAI_API_KEY=hunter2", encoding="utf-8-sig")
    settings = load_settings()
    assert settings.openai_api_key.get_secret_value() == "hunter2"
    assert "hunter2" not in repr(settings)


def test_a_tilde_in_a_folder_is_the_home_folder(env_file, tmp_path):
    env_file.write_text("REACT_AGENT_DATA_DIR=~/runs")
    assert load_settings().data_dir == tmp_path / "runs"


def test_a_bad_value_names_its_variable():
    os.environ["REACT_AGENT_THREADS"] = "many"
    with pytest.raises(SetupError, match=r"^Fix REACT_AGENT_THREADS: .*integer"):
        load_settings()


def test_a_file_in_another_encoding_says_to_use_utf8(env_file):
    env_file.write_text("REACT_AGENT_MODEL=local", encoding="utf-16")
    with pytest.raises(SetupError, match="UTF-8"):
        load_settings()


def test_exporting_adds_only_what_the_environment_lacks(env_file):
    env_file.write_text("NEW=file\nOLD=file\nEMPTY=\n")
    os.environ["OLD"] = "environment"
    export_env_file()
    assert [os.getenv(name) for name in ("NEW", "OLD", "EMPTY")] == ["file", "environment", None]


def test_settings_do_not_import_langchain():
    code = "import sys, react_agent.settings; print('langchain_core' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_the_file_is_found_from_a_folder_below(env_file, tmp_path, monkeypatch):
    env_file.write_text("REACT_AGENT_MODEL=openai:root\nOTHER_KEY=root")
    (tmp_path / "notebooks" / ".env").mkdir(parents=True)  # As a virtual environment may be named.
    monkeypatch.chdir(tmp_path / "notebooks")
    export_env_file()
    assert os.environ.pop("REACT_AGENT_MODEL") == load_settings().model == "openai:root"
    assert os.environ["OTHER_KEY"] == "root"


@pytest.mark.parametrize("boundary", ["repository", "shared folder"])
def test_a_file_outside_the_project_is_not_read(env_file, tmp_path, monkeypatch, boundary):
    env_file.write_text("REACT_AGENT_MODEL=openai:outside")
    (tmp_path / "project").mkdir()
    if boundary == "repository":
        (tmp_path / "project" / ".git").mkdir()
    else:
        tmp_path.chmod(0o1777)
    monkeypatch.chdir(tmp_path / "project")
    assert load_settings().model == "local"
