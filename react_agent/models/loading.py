"""Turns a model's name into a LangChain chat model."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import ValidationError

from react_agent.errors import SetupError, explain_invalid
from react_agent.known_secrets import remember_secrets
from react_agent.redaction import redact
from react_agent.settings import Settings, export_env_file, load_settings

_BARE_OPENAI_NAME = re.compile(r"gpt-|chatgpt|o\d")
_OPENAI_URL = "https://api.openai.com/v1"
_NO_KEY = "unused"  # The client insists on a key, even for a server that asks for none.
_NAME_FORMS = "local, local:NAME, openai:NAME or PROVIDER:NAME"


def load_model(name: str | None = None, **kwargs: Any) -> BaseChatModel:
    """The chat model of this name, or else the one that `REACT_AGENT_MODEL` names.

    - `local`: the embedded model, downloaded on first use. `local:2B`, `local:1.7B`, `local:360M`
      and `local:135M` are smaller. `local:org/repo:file.gguf` is any GGUF file on the Hugging Face
      hub, and `local:path/to/model.gguf` one on disk.
    - `openai:NAME`: OpenAI, or the compatible server at `OPENAI_BASE_URL`.
    - Anything else goes to LangChain's `init_chat_model`.

    Keyword arguments go to the model's class. A wrong name or a missing key, package or file
    raises a `SetupError` that names the fix.
    """
    settings = load_settings()
    name = (name or settings.model).strip()
    provider, _, model = name.partition(":")
    if provider == "local":
        from react_agent.models.embedded import load_embedded

        return load_embedded(model, settings, **kwargs)
    if provider == "openai":
        return _load_openai(model, settings, **kwargs)
    if _BARE_OPENAI_NAME.match(name) and "model_provider" not in kwargs:
        return _load_openai(name, settings, **kwargs)
    return _load_other(name, **kwargs)


def _load_openai(model: str, settings: Settings, /, **kwargs: Any) -> BaseChatModel:
    from langchain_openai import ChatOpenAI

    if not model:
        raise SetupError("Name the model after 'openai:', as in openai:gpt-4o-mini.")
    if settings.openai_api_key:
        remember_secrets(settings.openai_api_key.get_secret_value())
    key = kwargs.pop("api_key", None) or settings.openai_api_key
    url = kwargs.pop("base_url", None) or settings.openai_base_url
    if not key and not url:
        raise SetupError(
            f"openai:{model} needs a key. Set OPENAI_API_KEY in the environment or in .env, "
            "or set OPENAI_BASE_URL to a server of your own."
        )
    if url and not _is_http_url(url):
        raise SetupError("Set OPENAI_BASE_URL to a full URL, such as http://localhost:8000/v1.")
    if not url and "OPENAI_BASE_URL" in os.environ:
        url = _OPENAI_URL  # Otherwise the client would use the empty variable as its URL.
    kwargs.setdefault("stream_usage", True)
    return ChatOpenAI(model=model, api_key=key or _NO_KEY, base_url=url, **kwargs)


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _load_other(name: str, /, **kwargs: Any) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    export_env_file()
    remember_secrets()
    try:
        model: BaseChatModel = init_chat_model(name, **kwargs)
    except Exception as error:  # Each provider raises a different type for a missing key.
        text = explain_invalid(error) if isinstance(error, ValidationError) else str(error)
        if text.startswith("Unable to infer model provider"):
            raise SetupError(f"Unknown model {name!r}. Write it as {_NAME_FORMS}.") from None
        raise SetupError(f"Cannot load {name}: {' '.join(redact(text).split())}") from error
    return model
