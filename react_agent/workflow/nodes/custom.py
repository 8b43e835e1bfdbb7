"""The node types that users register."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

from pydantic import ConfigDict, model_validator

from react_agent.runtime.effects import Flow
from react_agent.serialising import jsonable
from react_agent.workflow.nodes.base import Node, Outcome, Supplies, Visit
from react_agent.workflow.outer import failure
from react_agent.workflow.stages import Stage

FUNCTIONS: dict[str, Callable[..., Any]] = {}


class CustomNode(Node):
    model_config = ConfigDict(extra="allow")

    gives = None

    @model_validator(mode="after")
    def _settings_fit_the_function(self) -> Self:
        try:
            inspect.signature(FUNCTIONS[self.type]).bind({}, **self.model_extra or {})
        except TypeError as error:
            raise ValueError(str(error)) from None
        return self

    def stages(self, supplies: Supplies) -> list[Stage]:
        return [Stage(self.id, partial(FUNCTIONS[self.type], **self.model_extra or {}))]

    def visit(self, visit: Visit) -> Flow[Outcome]:
        output = yield from visit.outer.one(
            visit.stages[0].call("", {"values": dict(visit.values)})
        )
        if not isinstance(output, Mapping):
            raise failure(f"A node's function must return a dict, not {type(output).__name__}.")
        return Outcome(jsonable(output))
