"""A tool's arguments: which are the model's, which are injected, and whether they are valid."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, isroutine, signature
from typing import Any, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, Tool
from langchain_core.utils.pydantic import get_fields
from pydantic import BaseModel

from react_agent.errors import SetupError
from react_agent.parsing.arguments import unknown_names
from react_agent.prompts.signatures import parameters
from react_agent.providers.tools import tool_function
from react_agent.schemas import InvalidValue, validate_by_json_schema, validating
from react_agent.tools.functions import FunctionTool
from react_agent.tools.injection import Source, injection_source

ToolInput = str | dict[str, Any]

_ABSENT = object()
_MOST_FAULTS = 10


@dataclass(frozen=True, slots=True)
class _Injected:
    source: Source
    required: bool


class Arguments:
    def __init__(self, tool: BaseTool) -> None:
        self._tool = tool
        found = _injected_parameters(tool)
        self.injected = found
        self.takes_call_id = any(one.source == "call_id" for one in found.values())
        self._takes_text = isinstance(tool, Tool) and tool.args_schema is None

    def require_context(self, context: Any) -> None:
        """Raise `SetupError` if the context lacks a value that the tool must be given."""
        for name, one in self.injected.items():
            if one.source == "context" and one.required and _look_up(context, name) is _ABSENT:
                raise SetupError(
                    f"The tool {self._tool.name} needs the injected argument {name!r}. Give it as "
                    f"a key or an attribute of the context: context={{{name!r}: ...}}."
                )

    def complete(
        self, given: ToolInput, context: Any, call_id: str, config: RunnableConfig
    ) -> ToolInput:
        """All that the tool is called with. What the model gave for an injected name is dropped."""
        if self._takes_text:
            return given
        arguments = self.named(given)
        for name, one in self.injected.items():
            if one.source == "runtime":
                arguments[name] = _runtime(context, call_id, config)
            elif one.source == "config":
                arguments[name] = config
            elif one.source == "call_id":
                arguments[name] = call_id
            elif (value := _look_up(context, name)) is not _ABSENT:
                arguments[name] = value
        return arguments

    def named(self, given: ToolInput) -> dict[str, Any]:
        """A new dict of the model's arguments. Bare text goes to the first required one."""
        if not isinstance(given, str):
            return {name: value for name, value in given.items() if name not in self.injected}
        if self._first is None:
            return {}
        name, is_text = self._first
        if not is_text:
            with suppress(ValueError, RecursionError):
                return {name: json.loads(given)}
        return {name: given}

    def check_names(self, given: ToolInput) -> None:
        """Raise `InvalidValue` for an argument that the tool would run without, as `dryRun`."""
        if isinstance(given, dict) and self._tool.args_schema is not None:
            schema = self._accepted
            if faults := unknown_names(self.named(given), schema, schema):
                raise InvalidValue(" ".join(faults[:_MOST_FAULTS]))

    def checked(self, given: ToolInput, context: Any) -> ToolInput:
        """The model's arguments as the tool will get them. Raises `InvalidValue` if it cannot.

        Text stays text if it is the tool's one argument.
        """
        if self._takes_text:
            return given
        self.check_names(given)
        arguments = self.named(given)
        with validating():
            values = self._validate(given, context)
        values = {name: value for name, value in values.items() if name in arguments}
        is_only_argument = len(self._properties) == 1 and list(values.values()) == [given]
        return given if isinstance(given, str) and is_only_argument else values

    def checked_edit(self, edit: ToolInput, context: Any) -> ToolInput:
        """A person's edit, ready to call with. It is checked more strictly than a model's input."""
        takes_one_text = len(self._properties) <= 1 and (self._first is None or self._first[1])
        if isinstance(edit, str) and not takes_one_text:
            try:
                is_object = edit.lstrip().startswith("{") or len(self._properties) > 1
                edit = json.loads(edit) if is_object else edit
            except (ValueError, RecursionError) as error:
                raise InvalidValue(f"The arguments must be a JSON object: {error}.") from None
        if not isinstance(edit, str | dict):
            raise InvalidValue(f"The arguments must be a JSON object, not {edit!r}.")
        takes_any = self._takes_text or self._schema.get("additionalProperties", False) is not False
        if isinstance(edit, dict) and not takes_any:
            for name in edit.keys() - self._properties.keys():
                raise InvalidValue(f"{name}: no such argument. Use {', '.join(self._properties)}.")
        self.checked(edit, context)
        return edit

    def _validate(self, given: ToolInput, context: Any) -> dict[str, Any]:
        tool = self._tool
        if isinstance(tool, FunctionTool):
            values: dict[str, Any] = tool.binder.validate(self.named(given))
            return values
        schema: Any = tool.args_schema or tool.get_input_schema()
        if isinstance(schema, dict):
            validate_by_json_schema(arguments := self.named(given), schema)
            return arguments
        model = schema(**self.complete(given, context, "", {}))  # type: ignore[arg-type]
        if not isinstance(model, BaseModel):  # It is a model of pydantic 1.
            return dict(model.dict(exclude=set(self.injected)))
        return model.model_dump(by_alias=True, exclude=set(self.injected), warnings=False)

    @cached_property
    def _schema(self) -> dict[str, Any]:
        return parameters(self._tool)

    @cached_property
    def _accepted(self) -> dict[str, Any]:
        """The schema that the model is shown, with the other names that the tool's own takes."""
        model: Any = self._tool.args_schema
        if isinstance(model, dict):
            return self._schema
        properties = dict(self._properties)
        for name, field in get_fields(model).items():
            alias = getattr(field, "validation_alias", None) or field.alias
            for other in getattr(alias, "choices", [alias]):
                if isinstance(other, str) and name not in self.injected:
                    properties.setdefault(other, properties.get(name, {}))
        takes_any = getattr(model, "model_config", {}).get("extra") == "allow"
        return self._schema | {"properties": properties, "additionalProperties": takes_any}

    @property
    def _properties(self) -> dict[str, Any]:
        properties: dict[str, Any] = self._schema.get("properties", {})
        return properties

    @cached_property
    def _first(self) -> tuple[str, bool] | None:
        """The argument that bare text is for, and whether it takes a string."""
        name = next(iter(self._schema.get("required") or self._properties), None)
        if name is None:
            return None
        schema = self._properties.get(name, {})
        kinds = [option.get("type", "string") for option in schema.get("anyOf", [schema])]
        return name, "string" in kinds


def _injected_parameters(tool: BaseTool) -> dict[str, _Injected]:
    """An injected parameter may be marked in the function's signature or in the tool's schema."""
    found = {}
    for parameter in _parameters_of(tool):
        source = injection_source(parameter.annotation)
        if source and source != "config":  # The tool passes that on by itself.
            found[parameter.name] = _Injected(source, parameter.default is parameter.empty)
    schema = tool.args_schema
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        for name, field in get_fields(schema).items():
            if source := injection_source(field.rebuild_annotation()):
                found[name] = _Injected(source, field.is_required())
    return found


def _parameters_of(tool: BaseTool) -> list[Parameter]:
    if isinstance(tool, FunctionTool):
        return list(tool.binder.parameters)
    function = tool_function(tool)
    with suppress(NameError, TypeError, ValueError):  # It has no signature that can be read.
        hints = get_type_hints(function, include_extras=True) if isroutine(function) else {}
        parameters = signature(function).parameters.values()
        return [p.replace(annotation=hints.get(p.name, p.annotation)) for p in parameters]
    return []


def _look_up(context: Any, name: str) -> Any:
    if isinstance(context, Mapping):
        return context.get(name, _ABSENT)
    return getattr(context, name, _ABSENT)


def _runtime(context: Any, call_id: str, config: RunnableConfig) -> Any:
    from langgraph.prebuilt import ToolRuntime

    return ToolRuntime({}, context, config, lambda _: None, call_id, None)
