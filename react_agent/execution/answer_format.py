"""`response_format=`: the schema that an answer must match, and the instance that it becomes."""

import json
import re
import types
import typing
from dataclasses import dataclass
from typing import Any, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import PydanticUserError, TypeAdapter

from react_agent.errors import SetupError
from react_agent.schemas import InvalidValue, check_json_schema, validate_by_json_schema, validating

_OPENING_FENCE = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+(?:json\w*+|\w++(?=[ \t]*+\r?\n))?", re.I)


@dataclass(frozen=True, slots=True)
class TypedAnswer:
    value: Any
    json: str


class AnswerFormat:
    """Made from a Pydantic model, a dataclass, a `TypedDict` or a JSON schema."""

    def __init__(self, schema: Any) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        self.json_schema: dict[str, Any] = schema
        try:
            if isinstance(schema, dict):
                check_json_schema(schema)
            elif isinstance(schema, type) or get_origin(schema):
                self._adapter = TypeAdapter(_for_pydantic(schema))
                self.json_schema = self._adapter.json_schema()
            else:
                raise InvalidValue(f"It is {schema!r}.")
        except (InvalidValue, PydanticUserError) as error:
            raise SetupError(
                "response_format must be a Pydantic model, a dataclass, a TypedDict or a JSON "
                f"schema. {str(error).splitlines()[0]}"
            ) from None
        self.name = str(self.json_schema.get("title", "answer"))
        self.text = json.dumps(self.json_schema, ensure_ascii=False)

    def parse(self, text: str) -> TypedAnswer:
        """Read a model's answer, which may be in a code fence. Raises `InvalidValue`."""
        text = _unfenced(text.strip())
        if self._adapter:
            with validating():
                return self._typed(self._adapter.validate_json(text))
        try:
            value = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InvalidValue(f"Invalid JSON: {error}") from None
        return self.convert(value)

    def convert(self, value: Any) -> TypedAnswer:
        """Take a value from Python code: an instance, or data that fits. Raises `InvalidValue`."""
        if self._adapter:
            with validating():
                return self._typed(self._adapter.validate_python(value))
        validate_by_json_schema(value, self.json_schema)
        return TypedAnswer(value, json.dumps(value, ensure_ascii=False))

    def _typed(self, value: Any) -> TypedAnswer:
        assert self._adapter is not None
        return TypedAnswer(value, self._adapter.dump_json(value, by_alias=True).decode())


def _unfenced(text: str) -> str:
    """What is in the text's code fence, either half of which may be missing."""
    opening = None if text.startswith(("{", "[", '"')) else _OPENING_FENCE.search(text)
    if opening is None:
        return text.rstrip("`~")
    rest = text[opening.end() :]
    inside, closing, after = rest.rpartition(opening[1])
    is_in_a_string = after.rstrip().endswith(("}", "]", '"')) and not inside.endswith("\n")
    return inside if closing and not is_in_a_string else rest


def _for_pydantic(annotation: Any, enclosing: tuple[Any, ...] = ()) -> Any:
    """Before Python 3.12, pydantic refuses `typing.TypedDict`, and wants the backport's."""
    if typing.is_typeddict(annotation) and annotation not in enclosing:
        hints = get_type_hints(annotation, include_extras=True)
        fields = {
            name: _for_pydantic(hint, (*enclosing, annotation)) for name, hint in hints.items()
        }
        for name in annotation.__optional_keys__:
            fields[name] = typing.NotRequired[fields[name]]
        backport: Any = typing_extensions.TypedDict
        converted = backport(annotation.__name__, fields)
        converted.__doc__ = annotation.__doc__
        return converted
    arguments = get_args(annotation)
    converted = tuple(_for_pydantic(argument, enclosing) for argument in arguments)
    if converted == arguments:
        return annotation
    origin: Any = get_origin(annotation)
    origin = typing.Union if origin is types.UnionType else origin
    return origin[converted if len(converted) > 1 else converted[0]]
