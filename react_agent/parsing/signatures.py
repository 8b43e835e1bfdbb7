"""Extracts each tool's name and parameters, and finds the tool that a reply names."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import BaseTool, Tool

ToolLike = BaseTool | Callable[..., Any] | str

_DECORATION = " \t*_`'\"“”‘’[]()<>{}【】「」.,;:。，；："
_SEPARATORS = re.compile(r"[\s_-]++")
_NAMESPACED = re.compile(r"[\w-]++(?:(?:::|[.:/])[\w-]++){0,8}+")
_NAMESPACE_END = re.compile(r"::|[.:/]|__")
_QUALIFIERS = re.compile(r"^(?:functions|tools)\.|^the | tool$|工具$", re.I)
_JSON = re.compile(r"json|\bdicts?\b|dictionary (?:with|of)|\{", re.I)
_ABOUT_OUTPUT = re.compile(r"\b(?:return|output|respon|result)(?:(?!input|args:)[^.。])*+", re.I)
_TEXT_ANNOTATIONS = (str, "str", str | None, "str | None", inspect.Parameter.empty)


@dataclass(frozen=True, slots=True)
class Signature:
    """A tool's name and the input that it takes. The defaults describe an unknown tool."""

    name: str
    parameters: tuple[str, ...] | None = None
    needs_input: bool = True
    takes_text: bool = False
    """Whether its only parameter is a string."""
    takes_json_text: bool = False
    """Whether that string, by the tool's own account, holds JSON."""
    is_unnamed: bool = False
    """Whether it is a plain `Tool`, whose one string may come under any key."""
    schema: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The JSON schema of its arguments, if it has one."""

    def bind(self, positional: list[Any], named: dict[str, Any]) -> dict[str, Any] | None:
        """All of a call's arguments by name, or None if there are too many or one is repeated."""
        names = (self.parameters or ())[: len(positional)]
        if len(names) < len(positional) or named.keys() & names:
            return None
        return dict(zip(names, positional, strict=True)) | named


class ToolIndex:
    """Looks tools up by name, tolerating namespaces, Markdown, and other case or separators."""

    def __init__(self, tools: Iterable[ToolLike] = ()) -> None:
        self._exact = {signature.name: signature for signature in map(_signature, tools)}
        self._loose: dict[str, Signature | None] = {}
        for name, signature in self._exact.items():
            key = _loose_key(name)
            # A loose name that matches two tools is ambiguous, so it resolves to neither.
            self._loose[key] = None if key in self._loose else signature
        self.names = tuple(self._exact)

    def resolve(self, written: str) -> Signature:
        """The tool that `written` names. For an unknown tool, a signature with just its name."""
        bare = written.replace("\\", "").strip().strip(_DECORATION.replace("_", ""))
        name = bare.strip(_DECORATION)
        return (
            self._exact.get(written.strip())
            or self._exact.get(bare)
            or self._exact.get(name)
            or self._loose.get(_loose_key(name))
            or self._loose.get(_loose_key(_QUALIFIERS.sub("", name)))
            or self._without_namespace(name)
            or Signature(name)
        )

    def _without_namespace(self, name: str) -> Signature | None:
        """Read `api.files.read` as `api_files_read`, `files_read` or `read`: the longest wins."""
        parts = _NAMESPACE_END.split(name, maxsplit=8) if _NAMESPACED.fullmatch(name) else []
        for start in range(len(parts)):
            rest = parts[start:]
            tool = self._exact.get(".".join(rest)) or self._loose.get(_loose_key("_".join(rest)))
            if tool:
                return tool
        return None


def _loose_key(name: str) -> str:
    return _SEPARATORS.sub("", name.strip(_DECORATION)).casefold()


def _signature(tool: ToolLike) -> Signature:
    if isinstance(tool, str):
        return Signature(tool)
    return _tool_signature(tool) if isinstance(tool, BaseTool) else _function_signature(tool)


def _tool_signature(tool: BaseTool) -> Signature:
    if isinstance(tool, Tool) and tool.args_schema is None:
        return Signature(
            tool.name,
            tuple(tool.args),
            takes_text=True,
            takes_json_text=_asks_for_json(tool.name, tool.description),
            is_unnamed=True,
        )
    source: Any = tool.tool_call_schema
    if isinstance(source, dict):
        schema = source
    else:  # a model of pydantic 2, or of pydantic 1
        schema = source.model_json_schema() if hasattr(source, "model_fields") else source.schema()
    properties = schema.get("properties", {})
    needs_input = bool(schema.get("required"))
    if isinstance(schema.get("additionalProperties"), dict):  # It takes arguments of any name.
        return Signature(tool.name, None, needs_input)
    takes_text = len(properties) == 1 and all(map(_is_text, properties.values()))
    notes = (one.get("description", "") for one in properties.values())
    takes_json = takes_text and _asks_for_json(tool.name, tool.description, *properties, *notes)
    return Signature(
        tool.name, tuple(properties), needs_input, takes_text, takes_json, schema=schema
    )


def _asks_for_json(*texts: str) -> bool:
    """Whether a tool's names or descriptions speak of JSON, other than as what it returns."""
    return any(_JSON.search(_ABOUT_OUTPUT.sub("", text)) for text in texts)


def _is_text(schema: dict[str, Any]) -> bool:
    if "anyOf" in schema:
        return all(option.get("type") in ("string", "null") for option in schema["anyOf"])
    return "$ref" not in schema and schema.get("type", "string") == "string"


def _function_signature(function: Callable[..., Any]) -> Signature:
    parameters = list(inspect.signature(function).parameters.values())
    name = getattr(function, "__name__", type(function).__name__)
    names = tuple(parameter.name for parameter in parameters)
    needs_input = any(parameter.default is parameter.empty for parameter in parameters)
    takes_text = len(parameters) == 1 and parameters[0].annotation in _TEXT_ANNOTATIONS
    takes_json = takes_text and _asks_for_json(name, inspect.getdoc(function) or "", *names)
    return Signature(name, names, needs_input, takes_text, takes_json)
