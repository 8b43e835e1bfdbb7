"""Shows a run in the terminal as it happens, and asks for approvals there."""

from collections.abc import Iterable

from rich.console import Console
from rich.live import Live
from rich.text import Text

from react_agent.execution.acting.approval import ApprovalRequest, edited
from react_agent.execution.events import EndEvent, Event
from react_agent.execution.narration import narrate
from react_agent.parsing import thought_of
from react_agent.records import Approval, RunRecord, StepStatus
from react_agent.redaction import unmasked
from react_agent.views.terminal import print_ending, print_line
from react_agent.views.text import pending_call_text, plain

_PREVIEW_CHARACTERS = 400


class Terminal:
    """Prints a run's steps, with a temporary preview of the reply that the model is writing."""

    def __init__(self) -> None:
        self.console = Console()
        self._preview_text = ""
        self._preview = Live(console=self.console, transient=True)

    def follow(self, events: Iterable[Event]) -> RunRecord:
        """Show a run's events to its end, and return its record."""
        try:
            for event in events:
                self._clear_preview()
                for label, text in narrate(event):
                    print_line(self.console, label, text)
        finally:
            self._clear_preview()
        assert isinstance(event, EndEvent)
        record = event.result.record
        last = record.steps[-1] if record.steps else None
        if last and last.status is StepStatus.ANSWER and last.reply.strip() != record.output:
            print_line(self.console, "Thought", thought_of(last.reply))
        print_ending(self.console, unmasked(record))
        return record

    def show_token(self, token: str) -> None:
        """Add a token to the preview, which is erased when the finished step is printed."""
        if self.console.is_terminal:
            self._preview_text = (self._preview_text + token)[-_PREVIEW_CHARACTERS:]
            self._preview.update(Text(plain(self._preview_text), "dim"))
            self._preview.start()

    def approve(self, action: ApprovalRequest) -> Approval:
        """Ask the user to allow, edit or deny a tool call. The end of input counts as a denial."""
        self._clear_preview()
        print_line(self.console, "Approve", pending_call_text(action.tool, action.tool_input))
        print_line(self.console, "Why", action.reason or "")
        try:
            answer = input("Allow this call? [y]es, [e]dit, [N]o: ").strip().lower()
            if answer in ("e", "edit"):
                return edited(action, input("New input: "))
        except EOFError:
            return Approval(False)
        return Approval(answer in ("y", "yes"))

    def _clear_preview(self) -> None:
        self._preview_text = ""
        if self._preview.is_started:
            self._preview.stop()
            # Use a new Live: a restarted one would erase as many lines as it last showed.
            self._preview = Live(console=self.console, transient=True)
