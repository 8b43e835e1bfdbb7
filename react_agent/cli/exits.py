"""The commands' exit statuses, and the one-line messages that replace tracebacks."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from react_agent.errors import SetupError, explain_invalid
from react_agent.records import StopReason
from react_agent.redaction import describe_error, redact
from react_agent.views.text import plain

ERROR = 1
STOPPED_EARLY = 3  # Typer uses 2 for usage errors.
WAITING = 4  # A run awaits approval, or a workflow is suspended or paused.
CHECK_FAILED = 5  # A batch is under its --min-accuracy, or worse than another.
INTERRUPTED = 130


class Terminated(KeyboardInterrupt):
    """The command got SIGTERM. It stops as it does for Ctrl-C, so that its runs are recorded."""


def raise_terminated(*_: object) -> NoReturn:
    raise Terminated


@contextmanager
def plain_errors() -> Iterator[None]:
    """Exit with a one-line message on errors that the user can fix. Bugs keep their traceback."""
    try:
        yield
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except typer.Exit:
        raise
    except Exception as error:
        if (line := explain(error)) is None:
            raise
        print(f"Error: {line}", file=sys.stderr)
        raise typer.Exit(ERROR) from None


def explain(error: Exception) -> str | None:
    """A one-line message with keys masked, or None if the user cannot fix this error."""
    from pydantic import ValidationError

    line: str | None = None
    if isinstance(error, ValidationError):
        line = explain_invalid(error)
    elif isinstance(error, SetupError | ValueError | OSError):
        line = str(error)
    if getattr(getattr(error, "record", None), "reason", None) == StopReason.MODEL_ERROR:
        from react_agent.models import explain_model_error

        line = explain_model_error(error) or f"The model failed. {describe_error(error)}"
    return None if line is None else plain(" ".join(redact(line).split()))
