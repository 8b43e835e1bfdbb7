"""The node types that users register."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

from pydantic import ConfigDict, model_validator

from react_agent.runtime.effects import Flow
from react_agent.serialising import jsonable
from react_agent.workflow.nodes.base import Node, NodeContext, NodeResources, NodeResult
from react_agent.workflow.stage_runner import stage_error
from react_agent.workflow.stages import Stage

NODE_FUNCTIONS: dict[str, Callable[..., Any]] = {}


class CustomNode(Node):
    model_config = ConfigDict(extra="allow")

    output_keys = None

    @model_validator(mode="after")
    def _settings_fit_the_function(self) -> Self:
        try:
            inspect.signature(NODE_FUNCTIONS[self.type]).bind({}, **self.model_extra or {})
        except TypeError as error:
            raise ValueError(str(error)) from None
        return self

    def build_stages(self, resources: NodeResources) -> list[Stage]:
        return [Stage(self.id, partial(NODE_FUNCTIONS[self.type], **self.model_extra or {}))]

    def run(self, context: NodeContext) -> Flow[NodeResult]:
        output = yield from context.runner.run_stage(
            context.stages[0].call("", {"values": dict(context.values)})
        )
        if not isinstance(output, Mapping):
            raise stage_error(f"A node's function must return a dict, not {type(output).__name__}.")
        return NodeResult(jsonable(output, str))
