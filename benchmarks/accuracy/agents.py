"""The agents under test. Each has its own default prompt, and the same model, tools and limit."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from itertools import cycle
from typing import Any, Literal

from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import StructuredTool
from langgraph.errors import GraphRecursionError

from benchmarks.accuracy.tasks import Task
from react_agent import Progress, ReActExecutor
from react_agent.execution.closing import without_notice

MAX_STEPS = 5
Functions = Sequence[Callable[..., Any]]


def ours(protocol: Literal["text", "tools"], llm: Any, tools: Functions, task: Task) -> str:
    """`from_llm`. Only the model's words count, and not a forced answer or our note on a call."""

    def stopped(progress: Progress) -> bool:
        return any(action.tool == task.stop_before for action in progress.actions)

    agent = ReActExecutor.from_llm(
        llm, tools, protocol=protocol, max_iterations=MAX_STEPS, max_execution_time=None
    )
    history = list(zip(cycle(["user", "assistant"]), task.earlier))
    result = agent.invoke({"input": task.question, "chat_history": history}, termination=stopped)
    is_forced = result.record.answer_source == "forced"
    return "" if is_forced else without_notice(result["output"])


def stock(llm: Any, tools: Functions, task: Task) -> str:
    """LangChain's `AgentExecutor` with native calls. Its ReAct agent passes only one argument."""
    made = [StructuredTool.from_function(_returning_errors(tool)) for tool in tools]
    for tool in made:
        tool.handle_validation_error = str
    prompt = ChatPromptTemplate([("human", "{input}"), ("placeholder", "{agent_scratchpad}")])
    agent = create_tool_calling_agent(llm, made, prompt)
    executor = AgentExecutor(
        agent=agent, tools=made, handle_parsing_errors=True, max_iterations=MAX_STEPS
    )
    return str(executor.invoke({"input": task.question})["output"])


def langchain_agent(llm: Any, tools: Functions, task: Task) -> str:
    """LangChain's `create_agent`, which uses native tool calls."""
    agent = create_agent(llm, [_returning_errors(tool) for tool in tools])
    try:
        state = agent.invoke(
            {"messages": [("user", task.question)]}, {"recursion_limit": 2 * MAX_STEPS}
        )
    except GraphRecursionError:
        return ""
    return str(state["messages"][-1].text)


def smolagents(llm: Any, tools: Functions, task: Task) -> str:
    """smolagents' `ToolCallingAgent`. It needs `pip install 'smolagents[openai]'`."""
    import smolagents as smol

    model = smol.OpenAIModel(
        llm.model_name,
        api_base=llm.openai_api_base,
        api_key=llm.openai_api_key.get_secret_value(),
        temperature=0,
        max_tokens=llm.max_tokens,
    )
    made = [smol.Tool.from_langchain(StructuredTool.from_function(tool)) for tool in tools]
    for tool, function in zip(made, tools, strict=True):
        tool.forward = function  # Its LangChain adapter passes on only one argument.
    agent = smol.ToolCallingAgent(made, model, max_steps=MAX_STEPS, verbosity_level=-1)
    return str(agent.run(task.question))


def _returning_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    """LangChain's agents end on a tool's exception, so they are given its message instead."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except ValueError as error:
            return f"Error: {error}"

    return call


AGENTS: dict[str, Callable[[Any, Functions, Task], str]] = {
    "text": partial(ours, "text"),
    "tools": partial(ours, "tools"),
    "stock": stock,
    "create_agent": langchain_agent,
    "smolagents": smolagents,
}
