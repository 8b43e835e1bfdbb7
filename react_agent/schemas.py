"""Checks values against schemas, and says in one line what is wrong with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError
from pydantic.v1 import ValidationError as ValidationErrorV1

from react_agent.errors import explain_invalid

_MOST_FAULTS = 10


class InvalidValue(ValueError):
    """A value does not fit its schema. The message names each faulty field."""


@contextmanager
def validating() -> Iterator[None]:
    """Turn pydantic's errors in this block into `InvalidValue`."""
    try:
        yield
    except (ValidationError, ValidationErrorV1) as error:
        raise InvalidValue(explain_invalid(error)) from None


def check_json_schema(schema: dict[str, Any]) -> None:
    """Raise `InvalidValue` if this is not a well-formed JSON schema."""
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise InvalidValue(f"{error.message}.") from None


def validate_by_json_schema(value: Any, schema: dict[str, Any]) -> None:
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    # With an empty registry, a `$ref` to a URL is an error rather than a download.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    faults = [
        ": ".join(filter(None, [".".join(map(str, fault.absolute_path)), fault.message]))
        for fault in validator.iter_errors(value)
    ]
    if faults:
        raise InvalidValue("; ".join(faults[:_MOST_FAULTS]))
