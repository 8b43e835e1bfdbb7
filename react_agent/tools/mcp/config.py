"""Reads the `mcpServers` JSON that MCP clients share."""

import json
import os
import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Annotated, Any, Self

from dotenv import dotenv_values
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from react_agent.errors import SetupError, explain_invalid
from react_agent.files import read_text
from react_agent.redaction import redact

_VARIABLE = re.compile(
    r"\$\{(?:(?P<editor_only>(?:input|config|command|workspaceFolder):(?!-)[^}]*)"
    r"|(?P<env>env:)?(?P<name>\w+|/)(?::-(?P<default>[^}]*))?)\}"
)
_STRING = r'"(?:[^"\\\n]|\\.)*"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*,)|,(?=\s*[\]}}])")
_EDITOR_FOLDERS = (".vscode", ".cursor")
_CREDENTIAL = re.compile(r"auth|key|token|secret|passw|cookie", re.IGNORECASE)
_SHORTEST_MASKED = 4  # Masking a value such as "1" would garble every message.


def _expand(value: Any, info: ValidationInfo) -> Any:
    """Substitute each `${VARIABLE}` in a value. Paths, numbers and booleans become strings."""

    def fill(match: re.Match[str]) -> str:
        if match["editor_only"]:
            raise ValueError(
                f"only an editor can fill in {match[0]}. Write its value, or use ${{env:NAME}}"
            )
        name, built_in = match["name"], {} if match["env"] else info.context or {}
        found: str | None = built_in.get(name, os.environ.get(name, match["default"]))
        if found is None:
            raise ValueError(f"set the environment variable {name}")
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
    env_file: _Text | None = Field(default=None, validation_alias="envFile")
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
    """The servers that are not disabled, by name. Paths in a file are relative to its folder."""
    if isinstance(config, Mapping):
        return _parse_servers(config, "The MCP configuration", Path.cwd())
    path = Path(config).expanduser()
    try:
        document = json.loads(_strict_json(read_text(path)))
    except json.JSONDecodeError as error:
        raise SetupError(
            f"{path}, line {error.lineno}, is not valid JSON: {error.msg}. "
            "JSON needs straight double quotes, and each backslash doubled."
        ) from None
    return _parse_servers(document, str(path), path.resolve().parent)


def _strict_json(text: str) -> str:
    """Remove comments and trailing commas, and keep the line numbers.

    A JSON5 parser would also take them, but it silently drops the backslashes of a Windows path.
    """
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    return text


def _parse_servers(document: Any, source: str, folder: Path) -> dict[str, Server]:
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
            servers[name] = _parse_server(entry, folder)
        except ValidationError as error:
            raise SetupError(f"{source}, server {name!r}: {explain_invalid(error)}.") from None
    if not servers:
        raise SetupError(f"{source} has no enabled servers. Add one under mcpServers.")
    return servers


def _parse_server(entry: Mapping[str, Any], folder: Path) -> Server:
    """An editor's file, such as .vscode/mcp.json, has its servers run in the folder above it."""
    from_editor = folder.name in _EDITOR_FOLDERS
    workspace = folder.parent if from_editor else folder
    variables = {
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": str(Path.home()),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    given = {key: value for key, value in entry.items() if value is not None}
    server = Server.model_validate(given, context=variables)
    cwd, env = server.cwd or ("." if from_editor else None), server.env
    if server.env_file:
        text = read_text(workspace / Path(server.env_file).expanduser())
        values = dotenv_values(stream=StringIO(text), interpolate=False)
        env = {name: value for name, value in values.items() if value is not None} | env
    cwd = cwd and str(workspace / Path(cwd).expanduser())
    return server.model_copy(update={"cwd": cwd, "env": env})
