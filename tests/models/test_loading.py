import os
import sys
from pathlib import Path

import pytest

from react_agent.errors import SetupError
from react_agent.models import load_model
from react_agent.models.catalog import find_model


def test_a_compatible_server_needs_no_key_and_reports_usage_when_streaming(provider):
    os.environ.update(REACT_AGENT_MODEL="openai:qwen3:8b", OPENAI_BASE_URL=provider.url)
    model = load_model(streaming=True)
    reply = model.invoke("hi")
    assert model.model_name == "qwen3:8b"
    assert (reply.text, reply.usage_metadata["total_tokens"]) == ("hello", 8)


@pytest.mark.parametrize("name", ["openai:gpt-4o", "gpt-4o"])
def test_the_key_and_url_come_from_the_env_file(provider, name):
    Path(".env").write_text(f"OPENAI_API_KEY=from-file\nOPENAI_BASE_URL={provider.url}\n")
    load_model(name, streaming=True).invoke("hi")
    assert provider.authorization == "Bearer from-file"


def test_arguments_win_over_settings(provider, dead_url):
    os.environ.update(OPENAI_API_KEY="setting", OPENAI_BASE_URL=dead_url)
    load_model("openai:m", api_key="argument", base_url=provider.url, streaming=True).invoke("hi")
    assert provider.authorization == "Bearer argument"


def test_an_empty_url_means_openai_itself():
    os.environ.update(OPENAI_API_KEY="key", OPENAI_BASE_URL="")
    assert load_model("openai:m").root_client.base_url.host == "api.openai.com"


def test_another_provider_finds_its_key_in_the_env_file(dead_url):
    Path(".env").write_text(f"AZURE_OPENAI_API_KEY=azure-key\nAZURE_OPENAI_ENDPOINT={dead_url}\n")
    model = load_model("azure_openai:m", api_version="2024-10-21")
    assert model.openai_api_key.get_secret_value() == "azure-key"


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("openai:gpt-4o", "Set OPENAI_API_KEY"),
        ("openai:", "Name the model"),
        ("nonsense", "openai:NAME"),
        ("nobody:model", "PROVIDER:NAME"),
        ("groq:model", "pip install langchain-groq"),
        ("azure_openai:model", "AZURE_OPENAI_API_KEY"),
        ("local:7B", "local:360M"),
        ("local:missing.gguf", "no file missing.gguf"),
    ],
)
def test_a_wrong_setup_gives_one_line_with_the_fix(name, fix, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_groq", None)
    with pytest.raises(SetupError, match=fix) as caught:
        load_model(name)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("url", ["localhost:8000/v1", "http://", "http://localhost:port"])
def test_a_malformed_url_is_refused(url):
    os.environ["OPENAI_BASE_URL"] = url
    with pytest.raises(SetupError, match="full URL"):
        load_model("openai:m")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(SetupError, match="'local' extra"):
        load_model()


@pytest.mark.parametrize("content", [b"", b"not a model", b"GGUF\x03\0\0\0" + b"\xff" * 64])
def test_a_damaged_gguf_gives_one_line_and_no_logs(content, capfd):
    Path("bad.gguf").write_bytes(content)
    with pytest.raises(SetupError, match=r"cannot load bad\.gguf") as caught:
        load_model("local:bad.gguf")
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "name", ["360m", "SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
)
def test_a_local_model_goes_by_its_size_name_or_repository(name):
    assert find_model(name).size == "360M"
