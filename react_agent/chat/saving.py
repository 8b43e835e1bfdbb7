"""Saves a conversation to a JSON file, and loads it again."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from react_agent.documents import check_format
from react_agent.errors import SetupError, explain_invalid
from react_agent.files import read_text, write_text
from react_agent.records import RunRecord, Usage
from react_agent.serialising import dump, jsonable

_KIND, _FORMAT = "react-agent chat", 1


@dataclass(frozen=True)
class SavedChat:
    id: str
    options: dict[str, Any]
    usage: Usage
    turns: list[RunRecord]

    def write(self, path: Path) -> None:
        write_text(path, [dump({"kind": _KIND, "format": _FORMAT, **jsonable(self)})])

    @classmethod
    def read(cls, path: Path) -> "SavedChat":
        text = read_text(path)
        try:
            document = json.loads(text)
            if not isinstance(document, dict) or document.get("kind") != _KIND:
                raise SetupError("it is not a saved chat.")
            check_format(document.get("format"), _FORMAT)
            return TypeAdapter(cls).validate_python(document)
        except ValidationError as error:
            raise SetupError(f"Cannot load {path}: {explain_invalid(error)}.") from None
        except (ValueError, RecursionError) as error:
            raise SetupError(f"Cannot load {path}: {error}") from None
