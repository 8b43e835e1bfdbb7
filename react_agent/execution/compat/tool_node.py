"""Runs LangGraph's `ToolNode` without the thread pool that it starts for every sync call."""

from copy import copy
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolRuntime
from langgraph.prebuilt.tool_node import _configs_for_tool_calls
from langgraph.runtime import Runtime


def without_thread_pool(node: Any) -> Any:
    """A copy of the node that makes its sync call on the thread that it is run on.

    `create_agent` gives each tool call a task of its own, so the node's pool has only one call to
    make. Starting it takes a fifth of a step's CPU time, and Ctrl-C has to wait for it.
    """
    inline = copy(node)
    inline.func = partial(_call_tool, node)
    return inline


def _call_tool(node: Any, given: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
    """What `ToolNode._func` does for one call."""
    calls, input_type = node._parse_input(given)
    if len(calls) != 1:
        return node._func(given, config, runtime)
    (own_config,) = _configs_for_tool_calls(config, calls)
    tool_runtime = ToolRuntime(
        state=node._extract_state(given, own_config),
        tool_call_id=calls[0]["id"],
        config=own_config,
        context=runtime.context,
        store=runtime.store,
        stream_writer=runtime.stream_writer,
        tools=list(node.tools_by_name.values()),
        execution_info=runtime.execution_info,
        server_info=runtime.server_info,
    )
    output = node._run_one(calls[0], input_type, tool_runtime)
    return node._combine_tool_outputs([output], input_type)
