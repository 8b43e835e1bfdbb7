"""Says in words why a run stopped early."""

from decimal import Decimal
from typing import Any

from react_agent.records import RunRecord, StopReason
from react_agent.views.text import counted, plain

_UNITS = {
    "max_iterations": "iteration",
    "max_tokens": "token",
    "max_calls": "call",
    "max_model_calls": "model call",
    "max_tool_calls": "tool call",
}
_CAPS = (*_UNITS, "max_cost", "max_execution_time")


def explain_stop(record: RunRecord) -> str | None:
    """A sentence on the stop, or `None` if the run finished or its reason says it all."""
    details = record.details
    if record.finished:
        return None
    if record.reason == StopReason.CANCELLED:
        return "It was stopped before it finished."
    if record.reason == StopReason.LOST:
        return "Its process died, or stopped responding. This is what it had done by then."
    if not isinstance(details, dict):
        return plain(details) if details else None
    if "error" in details:
        is_model = record.reason == StopReason.MODEL_ERROR
        return _explain_model_error(details) if is_model else plain(details["error"])
    if "budget" in details and "max_cost" in details:
        name, cap = plain(details["budget"]), cap_text("max_cost", details["max_cost"])
        return f"Too little is left of the shared budget {name} of {cap}. Raise its max_cost."
    for name in _CAPS:
        if isinstance(details.get(name), int | float):
            reached = f"It reached the run's limit of {cap_text(name, details[name])} ({name})."
            return f"{reached} {plain(details.get('hint', ''))}".rstrip()
    return "; ".join(f"{plain(name)}: {plain(value)}" for name, value in details.items()) or None


def cap_text(name: str, value: Any) -> str:
    """A limit with its unit."""
    if name in _UNITS:
        return counted(value, _UNITS[name])
    if name == "max_cost":  # As it was typed, but with its cents.
        whole, _, fraction = f"{Decimal(str(value)):,f}".partition(".")
        return f"${whole}.{fraction.rstrip('0'):0<2}"
    return f"{value:g} s"


def _explain_model_error(details: dict[str, Any]) -> str:
    status, error = details.get("status"), plain(details["error"])
    if details.get("unreachable"):
        return "The model server cannot be reached. Check that it is running, then try again."
    if status == 401:
        return "The model server denied access (status 401). Check that you have a valid key."
    if "insufficient_quota" in error:
        return f"The provider's account has no credit left, so waiting will not help. {error}"
    if status and details.get("transient"):
        problem = "is limiting requests" if status == 429 else "is failing"
        return f"The model server {problem} (status {status}). If that passes, try again. {error}"
    # A status has many causes, and only the server's own words tell them apart.
    return f"The model server refused the request (status {status}). {error}" if status else error
