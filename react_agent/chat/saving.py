"""Saves a conversation to a JSON file, and loads it again."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from react_agent.chat.turns import Turn, TurnFacts, calls_made
from react_agent.documents import check_format
from react_agent.errors import SetupError, explain_invalid
from react_agent.execution.state import Summary
from react_agent.execution.state_format import saved_steps, with_saved_steps
from react_agent.files import read_text, write_text
from react_agent.records import RunRecord, Usage
from react_agent.redaction import redact_record
from react_agent.references import from_stored, to_stored
from react_agent.serialising import dump, jsonable

_KIND, _FORMAT = "react-agent chat", 1


@dataclass(frozen=True)
class _Document:
    """The file's contents. Each turn is a record whose input and output are the chat's memory."""

    id: str
    options: dict[str, Any]
    usage: Usage
    turns: list[RunRecord]
    facts: list[TurnFacts] | None = None
    """One for each turn. Files from release 0.1 have none."""
    last_steps: list[dict[str, Any]] | None = None
    """If the last turn was stopped, its steps as the model saw them."""
    summary: Summary | None = None
    """What the summarizer wrote of the oldest turns."""


@dataclass(frozen=True)
class SavedChat:
    id: str
    options: dict[str, Any]
    usage: Usage
    turns: list[Turn]
    summary: Summary | None

    def write(self, path: Path) -> None:
        turns = [jsonable(t.record) | {"input": t.input, "output": t.output} for t in self.turns]
        document = {"kind": _KIND, "format": _FORMAT, **vars(self), "turns": turns}
        document["facts"] = [turn.facts for turn in self.turns]
        if self.turns and (steps := saved_steps(self.turns[-1].record)):
            document["last_steps"] = steps
        write_text(path, [dump(to_stored(jsonable(document, str)), str)], private=True)

    @classmethod
    def read(cls, path: Path) -> "SavedChat":
        text = read_text(path)
        try:
            document = json.loads(text)
            if not isinstance(document, dict) or document.get("kind") != _KIND:
                raise SetupError("it is not a saved chat.")
            check_format(document.get("format"), _FORMAT)
            saved = TypeAdapter(_Document).validate_python(from_stored(document, "this chat"))
            turns = _read_turns(saved)
        except ValidationError as error:
            raise SetupError(f"Cannot load {path}: {explain_invalid(error)}.") from None
        except (ValueError, RecursionError) as error:
            raise SetupError(f"Cannot load {path}: {error}") from None
        return cls(saved.id, saved.options, saved.usage, turns, saved.summary)


def _read_turns(saved: _Document) -> list[Turn]:
    facts = saved.facts or [TurnFacts(calls_made(record)) for record in saved.turns]
    if len(facts) != len(saved.turns):
        raise SetupError("it does not have facts for each of its turns.")
    turns = [
        Turn(record.input or "", record.output or "", redact_record(record), known)
        for record, known in zip(saved.turns, facts, strict=True)
    ]
    if turns:
        try:
            record = with_saved_steps(turns[-1].record, saved.last_steps)
        except (KeyError, TypeError):
            raise SetupError("its last_steps are damaged.") from None
        turns[-1] = replace(turns[-1], record=record)
    return turns
