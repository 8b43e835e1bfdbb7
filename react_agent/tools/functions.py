"""Makes a tool of any callable: a function, a method, a `partial` or an object with `__call__`."""

import inspect
from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from types import GenericAlias
from typing import Annotated, Any, get_type_hints

from langchain_core.callbacks import BaseCallbackManager, Callbacks
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model
from pydantic.fields import FieldInfo

from react_agent.errors import SetupError
from react_agent.tools.injection import bare_type, injection_source

_RESERVED = frozenset({"config", "callbacks", "run_manager", "args", "kwargs", "self", "cls"})
_ORDINARY_KINDS = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def function_tool(given: Callable[..., Any]) -> BaseTool:
    source = _unwrap_partial(given)
    name = getattr(given, "__name__", None) or getattr(source, "__name__", type(source).__name__)
    description = vars(given).get("__doc__") if isinstance(given, partial) else None
    description = description or _docstring(source)
    if not description:
        raise SetupError(f"The function {name} needs a docstring, to tell the model what it does.")
    fields: Any = {"coroutine" if _is_coroutine_function(given) else "func": given}
    if isinstance(metadata := getattr(given, "metadata", None), dict):
        fields["metadata"] = metadata
    if inspect.isroutine(given) and all(
        map(_langchain_supports, _signature(given).parameters.values())
    ):
        return StructuredTool.from_function(description=description, **fields)
    return FunctionTool.of(given, name=name, description=description, **fields)


def repaired(tool: BaseTool) -> BaseTool:
    """The tool, rebuilt if `@tool` inferred a schema that loses some of its arguments."""
    schema: Any = tool.args_schema
    if type(tool) is not StructuredTool or getattr(schema, "__name__", None) != tool.name:
        return tool
    function = tool.func or tool.coroutine
    if not inspect.isfunction(function) or not hasattr(schema, "model_fields"):
        return tool
    parameters = _signature(function).parameters.values()
    if not any(p.name in schema.model_fields and _langchain_drops(p) for p in parameters):
        return tool
    fields = {name: getattr(tool, name) for name in tool.model_fields_set - {"args_schema"}}
    return FunctionTool.of(function, **fields)


class FunctionTool(StructuredTool):
    """A tool that validates its own arguments, for a signature that LangChain does not support.

    LangChain reserves some parameter names, such as `config`, and drops `**kwargs`.
    """

    binder: Any = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, function: Callable[..., Any], **fields: Any) -> "FunctionTool":
        binder = ArgumentBinder(_signature(function))
        return cls(args_schema=binder.json_schema(), binder=binder, **fields)

    def run(self, tool_input: str | dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        return super().run(self.binder.named(tool_input), *args, **kwargs)

    async def arun(self, tool_input: str | dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        return await super().arun(self.binder.named(tool_input), *args, **kwargs)

    def _run(self, /, **arguments: Any) -> Any:  # type: ignore[override]
        if self.func is None:
            raise NotImplementedError(f"The tool {self.name} is async.")
        return self.binder.call(self.func, arguments)

    async def _arun(self, /, **arguments: Any) -> Any:  # type: ignore[override]
        if self.coroutine is None:
            return await run_in_executor(None, partial(self._run, **arguments))
        return await self.binder.call(self.coroutine, arguments)


class ArgumentBinder:
    """Checks named arguments against a signature, and calls a function with them."""

    def __init__(self, signature: Signature) -> None:
        self.parameters = list(signature.parameters.values())
        self._var_keyword = next((p for p in self.parameters if p.kind is p.VAR_KEYWORD), None)
        extras: Any = GenericAlias(dict, (str, _annotation(self._var_keyword)))
        self._var_keyword_adapter: TypeAdapter[dict[str, Any]] = TypeAdapter(extras)
        self._model_parameters = [
            p
            for p in self.parameters
            if p is not self._var_keyword and not injection_source(p.annotation)
        ]
        # Fields are numbered and take their names as aliases, since pydantic reserves names too.
        fields: Any = {f"field_{at}": _field(p) for at, p in enumerate(self._model_parameters)}
        config = ConfigDict(arbitrary_types_allowed=True)
        self._model = create_model("Arguments", __config__=config, **fields)

    def json_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = self._model.model_json_schema()
        if self._var_keyword:
            others = self._var_keyword_adapter.json_schema()
            values = others.get("additionalProperties")
            schema["additionalProperties"] = values if isinstance(values, dict) else {}
            if "$defs" in others:
                schema["$defs"] = schema.get("$defs", {}) | others["$defs"]
        return schema

    def named(self, given: str | dict[str, Any]) -> dict[str, Any]:
        """The input as named arguments. Plain text goes to the first parameter."""
        if isinstance(given, str):
            return {parameter.name: given for parameter in self._model_parameters[:1]}
        return given

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validate the arguments that the model gave, and add the defaults of the others."""
        values = dict(self._model.model_validate(arguments)).values()
        checked = dict(zip((p.name for p in self._model_parameters), values, strict=True))
        if self._var_keyword is None:
            return checked
        known = {p.name for p in self.parameters if p is not self._var_keyword}
        others = {name: value for name, value in arguments.items() if name not in known}
        return checked | self._var_keyword_adapter.validate_python(others)

    def call(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        named = self.validate(arguments)
        positional: list[Any] = []
        by_position = any(p.kind is p.VAR_POSITIONAL for p in self.parameters)
        for p in self.parameters:
            if source := injection_source(p.annotation):
                given = ensure_config() if source == "config" else arguments.get(p.name, p.default)
                named |= {} if given is p.empty else {p.name: given}
            if p.kind is p.VAR_POSITIONAL:
                positional += named.pop(p.name)
            elif p.kind is p.POSITIONAL_ONLY or (by_position and p.kind is p.POSITIONAL_OR_KEYWORD):
                positional.append(named.pop(p.name))
        return function(*positional, **named)


def _signature(function: Callable[..., Any]) -> Signature:
    """The signature without the arguments that a partial sets, and with resolved annotations."""
    source = _unwrap_partial(function)
    hints = get_type_hints(
        source if inspect.isroutine(source) else type(source).__call__, include_extras=True
    )
    # `inspect` keeps a partial's keywords as defaults, which the model could then override.
    fixed = function.keywords if isinstance(function, partial) else {}
    parameters = inspect.signature(function).parameters.values()
    return Signature(
        [
            p.replace(annotation=hints.get(p.name, p.empty))
            for p in parameters
            if p.name not in fixed
        ]
    )


def _unwrap_partial(function: Callable[..., Any]) -> Any:
    return _unwrap_partial(function.func) if isinstance(function, partial) else function


def _docstring(source: Any) -> str | None:
    if inspect.isroutine(source):
        return inspect.getdoc(source)
    return inspect.cleandoc(type(source).__call__.__doc__ or source.__doc__ or "")


def _is_coroutine_function(function: Any) -> bool:
    """A wrong False only costs a thread, because an awaitable result is awaited anyway."""
    source = _unwrap_partial(function)
    return any(map(inspect.iscoroutinefunction, (source, type(source).__call__)))


def _langchain_supports(parameter: Parameter) -> bool:
    name = parameter.name
    if injection_source(parameter.annotation) == "config":  # It misses an optional one.
        return bare_type(parameter.annotation) is RunnableConfig
    if injection_source(parameter.annotation) or _takes_callbacks(parameter):
        return True
    reserved = name in _RESERVED or name.startswith(("_", "v__")) or hasattr(BaseModel, name)
    return parameter.kind in _ORDINARY_KINDS and not reserved


def _langchain_drops(parameter: Parameter) -> bool:
    return parameter.kind is parameter.VAR_KEYWORD or parameter.name == "config"


def _takes_callbacks(parameter: Parameter) -> bool:
    """LangChain passes its callback manager to a parameter of this name and type."""
    handlers = (parameter.empty, Any, Callbacks, BaseCallbackManager, BaseCallbackManager | None)
    return parameter.name == "callbacks" and parameter.annotation in handlers


def _annotation(parameter: Parameter | None) -> Any:
    return (
        Any
        if parameter is None or parameter.annotation is parameter.empty
        else parameter.annotation
    )


def _field(parameter: Parameter) -> tuple[Any, Any]:
    annotation, default = _annotation(parameter), parameter.default
    if parameter.kind is parameter.VAR_POSITIONAL:
        annotation, default = list[annotation], []  # type: ignore[valid-type]
    if isinstance(default, FieldInfo):  # As in `days: int = Field(1, description="...")`.
        annotation, default = Annotated[annotation, default], parameter.empty
    named = Annotated[annotation, Field(alias=parameter.name)]  # type: ignore[valid-type]
    return named, ... if default is parameter.empty else default
