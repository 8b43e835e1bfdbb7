"""Reports how a run ended to the log, the current OpenTelemetry span and LangChain's tracers."""

import logging
import sys
from typing import Any

from react_agent.records import RunRecord
from react_agent.serialising import dump

logger = logging.getLogger("react_agent")


def report(record: RunRecord) -> None:
    """Write one log line, and set attributes on the current span if there is one."""
    if logger.isEnabledFor(logging.INFO):
        fields = {"run_id": record.id, "agent_name": record.name, **_outcome(record)}
        text = " ".join(f"{name}={dump(value)}" for name, value in fields.items())
        logger.info("A run ended: %s", text, extra=fields)
    # OpenTelemetry is optional, and there can be a span only if the user has imported it.
    if trace := sys.modules.get("opentelemetry.trace"):
        span = trace.get_current_span()
        if span.is_recording():
            known = {name: value for name, value in _outcome(record).items() if value is not None}
            span.set_attributes({f"react_agent.{name}": value for name, value in known.items()})


def add_to_traces(manager: Any, record: RunRecord) -> None:
    """Put the outcome in the metadata of the run's own entry in each tracer."""
    for handler in manager.handlers:
        if traced := getattr(handler, "run_map", {}).get(str(manager.run_id)):
            traced.extra["metadata"] = traced.extra.get("metadata", {}) | _outcome(record)


def _outcome(record: RunRecord) -> dict[str, Any]:
    usage = record.usage
    return {
        "stop_reason": str(record.reason),
        "answer_source": record.answer_source and str(record.answer_source),
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "cost": None if usage.cost is None else float(usage.cost),
    }
