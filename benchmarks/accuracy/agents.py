"""The agents under test. Each has its own default prompt, and the same model, tools and limit."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, Literal

from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import StructuredTool
from langgraph.errors import GraphRecursionError

from react_agent import ReActExecutor

MAX_STEPS = 5
Functions = Sequence[Callable[..., Any]]


def ours(protocol: Literal["text", "tools"], llm: Any, tools: Functions, question: str) -> str:
    """`from_llm`. A forced answer only quotes an observation, so it counts as no answer."""
    agent = ReActExecutor.from_llm(
        llm, tools, protocol=protocol, max_iterations=MAX_STEPS, max_execution_time=None
    )
    result = agent.invoke(question)
    return "" if result.record.answer_source == "forced" else str(result["output"])


def stock(llm: Any, tools: Functions, question: str) -> str:
    """LangChain's `AgentExecutor` with native calls. Its ReAct agent passes only one argument."""
    made = [StructuredTool.from_function(_returning_errors(tool)) for tool in tools]
    for tool in made:
        tool.handle_validation_error = str
    prompt = ChatPromptTemplate([("human", "{input}"), ("placeholder", "{agent_scratchpad}")])
    agent = create_tool_calling_agent(llm, made, prompt)
    executor = AgentExecutor(
        agent=agent, tools=made, handle_parsing_errors=True, max_iterations=MAX_STEPS
    )
    return str(executor.invoke({"input": question})["output"])


def langchain_agent(llm: Any, tools: Functions, question: str) -> str:
    """LangChain's `create_agent`, which uses native tool calls."""
    agent = create_agent(llm, [_returning_errors(tool) for tool in tools])
    try:
        state = agent.invoke({"messages": [("user", question)]}, {"recursion_limit": 2 * MAX_STEPS})
    except GraphRecursionError:
        return ""
    return str(state["messages"][-1].text)


def smolagents(llm: Any, tools: Functions, question: str) -> str:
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
    return str(agent.run(question))


def _returning_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    """LangChain's agents end on a tool's exception, so they are given its message instead."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except ValueError as error:
            return f"Error: {error}"

    return call


AGENTS: dict[str, Callable[[Any, Functions, str], str]] = {
    "text": partial(ours, "text"),
    "tools": partial(ours, "tools"),
    "stock": stock,
    "create_agent": langchain_agent,
    "smolagents": smolagents,
}
