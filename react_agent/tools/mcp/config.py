"""Reads the `mcpServers` JSON that MCP clients share."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from react_agent.errors import SetupError, explain_invalid
from react_agent.files import read_text
from react_agent.redaction import redact

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_CREDENTIAL = re.compile(r"auth|key|token|secret|passw|cookie", re.IGNORECASE)
_SHORTEST_MASKED = 4  # Masking a value such as "1" would garble every message.


def _expand(value: Any) -> Any:
    """Substitute each `${VARIABLE}` in a value. Paths, numbers and booleans become strings."""

    def fill(match: re.Match[str]) -> str:
        found = os.environ.get(match[1], match[2])
        if found is None:
            raise ValueError(f"set the environment variable {match[1]}")
        return found

    if isinstance(value, int | float):
        return json.dumps(value)
    return _VARIABLE.sub(fill, os.fspath(value)) if isinstance(value, str | Path) else value


_Text = Annotated[str, BeforeValidator(_expand)]


class Server(BaseModel):
    """One server's entry under `mcpServers`. Keys that only other clients use are ignored."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    command: _Text = ""
    args: list[_Text] = Field(default=[], repr=False)
    env: dict[str, _Text] = Field(default={}, repr=False)
    cwd: _Text | None = None
    url: _Text = Field(default="", validation_alias=AliasChoices("url", "serverUrl"), repr=False)
    headers: dict[str, _Text] = Field(default={}, repr=False)
    type: str | None = Field(default=None, validation_alias=AliasChoices("type", "transport"))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('give either a "command" or a "url"')
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError('the "url" must start with http:// or https://')
        # Check headers here, because the HTTP client's own error would reveal their values.
        for name, value in self.headers.items():
            if not (value.isascii() and value.isprintable() and value == value.strip()):
                raise ValueError(f"the header {name} must be one line of ASCII, with no padding")
        return self

    @property
    def credentials(self) -> list[str]:
        """The values whose names mark them as secret, without any scheme such as Bearer."""
        named = [*self.env.items(), *self.headers.items()]
        return [value.rpartition(" ")[2] for name, value in named if _CREDENTIAL.search(name)]

    def mask(self, message: str) -> str:
        """Redact the server's URL and the values of its `env` and `headers` from a message."""
        values = [self.url, *self.env.values(), *self.headers.values(), *self.credentials]
        for value in sorted(values, key=len, reverse=True):
            if len(value) >= _SHORTEST_MASKED:
                message = message.replace(value, "[redacted]")
        return redact(message)


def read_servers(config: str | Path | Mapping[str, Any]) -> dict[str, Server]:
    """The servers that are not disabled, by name. A file's `cwd` is relative to that file."""
    if isinstance(config, Mapping):
        return _parse_servers(config, "The MCP configuration", Path.cwd())
    path = Path(config).expanduser()
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise SetupError(
            f"{path}, line {error.lineno}, is not valid JSON: {error.msg}. "
            "JSON allows no comments or trailing commas, and needs each backslash doubled."
        ) from None
    return _parse_servers(document, str(path), path.resolve().parent)


def _parse_servers(document: Any, source: str, base_folder: Path) -> dict[str, Server]:
    entries = isinstance(document, Mapping) and document.get("mcpServers", document.get("servers"))
    if not isinstance(entries, Mapping):
        raise SetupError(f'{source} must look like {{"mcpServers": {{"name": {{"command": ...')
    servers = {}
    for name, entry in entries.items():
        if not isinstance(entry, Mapping):
            raise SetupError(f"{source}, server {name!r}: give an object with a command or a url.")
        if str(entry.get("disabled")).lower() == "true":
            continue
        try:
            server = Server.model_validate({k: v for k, v in entry.items() if v is not None})
        except ValidationError as error:
            raise SetupError(f"{source}, server {name!r}: {explain_invalid(error)}.") from None
        cwd = server.cwd and str(base_folder / Path(server.cwd).expanduser())
        servers[name] = server.model_copy(update={"cwd": cwd})
    if not servers:
        raise SetupError(f"{source} has no enabled servers. Add one under mcpServers.")
    return servers
