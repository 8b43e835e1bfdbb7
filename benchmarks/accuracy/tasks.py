"""Loads the tasks, and grades an answer."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_SAYS_NO = re.compile(r"\b(?:no|not|cannot|unable|unknown|unavailable)\b|n['’]t\b", re.IGNORECASE)


@dataclass(frozen=True)
class Task:
    """A question for one tool set. `results` is the fewest tool calls that can answer it."""

    id: str
    toolset: str
    kind: str
    question: str
    results: int
    expect: Sequence[str] = ()
    never: str | None = None
    """A pattern that no right answer has."""
    earlier: Sequence[str] = ()
    """The conversation so far, in which the user and the agent take turns."""
    stop_before: str | None = None
    """The run is stopped when it asks for this tool."""

    def accepts(self, output: str, calls: int) -> bool:
        """Whether `output` is right, from an agent that made this many tool calls."""
        if calls < self.results or (self.never and re.search(self.never, output, re.IGNORECASE)):
            return False
        if self.kind in ("missing", "stopped") and not _SAYS_NO.search(output):
            return False
        # A number must stand alone: 9 is not found in 19 or in 9.5.
        patterns = (rf"(?<![\d.])(?:{pattern})(?:\.0+)?(?!\.?\d)" for pattern in self.expect)
        return all(re.search(pattern, output, re.IGNORECASE) for pattern in patterns)


def load_tasks(split: str) -> list[Task]:
    """The tasks of `tuning`, `held-out` or `conversation`."""
    toolsets = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))[split]
    return [
        Task(f"{toolset}-{number}", toolset, **task)
        for toolset, tasks in toolsets.items()
        for number, task in enumerate(tasks)
    ]
