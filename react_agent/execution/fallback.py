"""`fallback=`: the answer that stands in wherever a run's answer would be forced."""

from functools import partial
from typing import Any

from react_agent.errors import SetupError
from react_agent.execution.answer_format import AnswerFormat, TypedAnswer
from react_agent.records import RunRecord
from react_agent.runtime.effects import Call, Flow, Perform
from react_agent.schemas import InvalidValue


def fallback_value(fallback: Any, record: RunRecord) -> Flow[Any]:
    """The fallback itself or, if it is a function, what it makes of the record."""
    if not callable(fallback):
        return fallback
    call = Call("", partial(fallback, record), inline=True)
    yield Perform([call])  # The run's own limits have been reached, so they cannot apply here.
    if call.error:
        raise call.error
    return call.value


def typed_fallback(value: Any, answer_format: AnswerFormat) -> TypedAnswer:
    try:
        return answer_format.convert(value)
    except InvalidValue as error:
        raise SetupError(f"The fallback does not match response_format: {error}") from None
