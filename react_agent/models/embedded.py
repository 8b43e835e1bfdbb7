"""The embedded model: a GGUF file behind LangChain's OpenAI client."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import openai
from langchain_core.exceptions import ContextOverflowError
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI

from react_agent.errors import SetupError, require
from react_agent.models.catalog import HubModel, find_model, parse_hub_file
from react_agent.models.server import server_for
from react_agent.settings import Settings

MAX_TOKENS = 512


class EmbeddedChatModel(ChatOpenAI):
    """`ChatOpenAI`, with llama.cpp's report of a full context raised as `ContextOverflowError`."""

    example_set: str | None = None
    """The packaged examples that `from_llm` shows this model, unless it is given others."""

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        with _translate_overflow():
            return super()._generate(*args, **kwargs)

    async def _agenerate(self, *args: Any, **kwargs: Any) -> ChatResult:
        with _translate_overflow():
            return await super()._agenerate(*args, **kwargs)

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        with _translate_overflow():
            yield from super()._stream(*args, **kwargs)

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        with _translate_overflow():
            async for chunk in super()._astream(*args, **kwargs):
                yield chunk


@contextmanager
def _translate_overflow() -> Iterator[None]:
    try:
        yield
    except openai.APIError as error:
        if error.type != "exceed_context_size_error":
            raise
        raise ContextOverflowError(
            "The prompt does not fit the embedded model's context window. "
            "Shorten it, or raise REACT_AGENT_CONTEXT_SIZE."
        ) from error


def load_embedded(name: str, settings: Settings, /, **kwargs: Any) -> EmbeddedChatModel:
    """Load the model that `local:NAME` refers to, and start its server if necessary."""
    require("xllamacpp", extra="local")
    path, entry = _locate(name, settings)
    server = server_for(path, settings, entry.chat_template if entry else "")
    # Ignore proxy settings, since the server is local. Disable keep-alive, because a pooled
    # connection only works on the event loop that opened it.
    direct: dict[str, Any] = {
        "trust_env": False,
        "limits": httpx2.Limits(max_keepalive_connections=0),
    }
    max_tokens = kwargs.pop("max_completion_tokens", None) or kwargs.pop("max_tokens", MAX_TOKENS)
    defaults = {
        "model": server.model_name,
        "base_url": f"{server.url}/v1",
        "api_key": server.key,
        "example_set": entry and entry.example_set,
        "temperature": 0,
        "max_tokens": max_tokens,
        "max_retries": 0,
        "stream_usage": True,
        "use_responses_api": False,
        "openai_proxy": None,
        "http_client": httpx2.Client(**direct),
        "http_async_client": httpx2.AsyncClient(**direct),
        "profile": {
            "max_input_tokens": server.context_size,
            "max_output_tokens": max_tokens or server.context_size,
        },
    }
    return EmbeddedChatModel(**defaults | kwargs)


def _locate(name: str, settings: Settings) -> tuple[Path, HubModel | None]:
    """The GGUF file for a name, downloaded if necessary, and its catalog entry if it has one."""
    given, folder = Path(name).expanduser(), settings.cache_dir / "models"
    if given.is_file():
        return given, None
    if file := parse_hub_file(name):
        cached = folder / file.repo / file.filename
        if not cached.exists():
            require("react_agent.models.download", extra="local").download_file(file, cached)
        return cached, None
    if given.suffix.lower() == ".gguf":
        raise SetupError(
            f"There is no file {given}. Check the path after 'local:', "
            "or name a file on the hub as local:org/repo:file.gguf."
        )
    model = find_model(name)
    cached = folder / f"{model.name}.gguf"
    if not cached.exists():
        require("react_agent.models.download", extra="local").download(model, cached)
    return cached, model
