"""What a run returns."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables.utils import AddableDict

from react_agent.records import RunRecord


class RunResult(AddableDict):
    """A dict with exactly the keys that `AgentExecutor` gives, and the run's `record`."""

    def __init__(
        self,
        values: Mapping[str, Any] | Any = (),
        record: Any = None,
        structured_response: Any = None,
    ) -> None:
        super().__init__(values)
        self.record: RunRecord = record
        self.structured_response = structured_response
        """The answer as an instance of the `response_format`, or `None`."""

    @property
    def artifacts(self) -> list[Any]:
        """What the run's tools made for the caller, in order."""
        return [artifact for step in self.record.steps for artifact in step.artifacts]

    def _repr_html_(self) -> str:
        from react_agent.views.html import run_view

        return run_view(self.record)
