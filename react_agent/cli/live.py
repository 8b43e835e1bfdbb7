"""Shows a run in the terminal as it happens, and asks for approvals there."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from react_agent.execution.acting.approval import Approval, edited
from react_agent.execution.narration import narrate
from react_agent.parsing import thought_of
from react_agent.records import Action, RunRecord, StepStatus
from react_agent.views.terminal import print_ending, print_line
from react_agent.views.text import call_text, plain

_TYPED_CHARACTERS = 400


class Terminal:
    def __init__(self) -> None:
        self.console = Console()
        self._typed = ""
        self._typing = Live(console=self.console, transient=True)

    def follow(self, chunks: Iterable[Any]) -> RunRecord:
        """Show a stream to its end, and return its record."""
        try:
            for chunk in chunks:
                self._stop_typing()
                for label, text in narrate(chunk):
                    print_line(self.console, label, text)
        finally:
            self._stop_typing()
        record: RunRecord = chunk.record
        last = record.steps[-1] if record.steps else None
        if last and last.status is StepStatus.ANSWER and last.reply.strip() != record.output:
            print_line(self.console, "Thought", thought_of(last.reply))
        print_ending(self.console, record)
        return record

    def type(self, token: str) -> None:
        """Show the reply so far, until the step that it becomes takes its place."""
        if self.console.is_terminal:
            self._typed = (self._typed + token)[-_TYPED_CHARACTERS:]
            self._typing.update(Text(plain(self._typed), "dim"))
            self._typing.start()

    def approve(self, action: Action) -> Approval:
        self._stop_typing()
        print_line(self.console, "Approve", call_text(action.tool, action.tool_input))
        try:
            answer = input("Allow this call? [y]es, [e]dit, [N]o: ").strip().lower()
            if answer in ("e", "edit"):
                return edited(action, input("New input: "))
        except EOFError:
            return Approval(False)
        return Approval(answer in ("y", "yes"))

    def _stop_typing(self) -> None:
        self._typed = ""
        if self._typing.is_started:
            self._typing.stop()
            # Started again, the old one would erase as many lines as it last showed.
            self._typing = Live(console=self.console, transient=True)
