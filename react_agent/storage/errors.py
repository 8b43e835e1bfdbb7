"""The ways in which storing can fail."""

from react_agent.errors import SetupError


class StoreError(SetupError):
    """The database failed or did not answer. If `is_temporary`, it is worth trying again."""

    def __init__(self, message: str, *, is_temporary: bool = True, sqlstate: str = "") -> None:
        super().__init__(message)
        self.is_temporary, self.sqlstate = is_temporary, sqlstate


class LeaseHeldError(SetupError):
    """Another worker holds the lease. `pid` is its process id, perhaps on another machine."""

    def __init__(self, message: str, pid: int | None = None) -> None:
        super().__init__(message)
        self.pid = pid


class LeaseLostError(SetupError):
    """The lease was released, or it expired and another worker took it."""
