"""The exception by which a guard stops a run."""

from react_agent.records import Stop


class Halt(BaseException):
    """Carries a stop out of a call. Not an `Exception`, which tools and retries would swallow."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop)
        self.stop = stop


class NotStarted(Halt):
    """A cap refused a tool call, so the tool did not run at all."""
