"""The flags that every command with an agent shares, and the agent that they describe."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from react_agent.cli.store import Db, open_monitor
from react_agent.errors import SetupError

if TYPE_CHECKING:
    from react_agent.execution.executor import ReActExecutor


class Method(StrEnum):
    GENERATE = "generate"
    FORCE = "force"


class Protocol(StrEnum):
    TEXT = "text"
    TOOLS = "tools"


def _agent(help: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Agent", **options)


def _limit(help: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Limits", **options)


@dataclass(frozen=True)
class AgentOptions:
    model: Annotated[
        str | None, _agent("local, local:NAME, openai:NAME or any LangChain model name.")
    ] = None
    tools: Annotated[
        list[Path] | None,
        _agent("A Python file, a folder or an mcpServers file. May be repeated.", metavar="PATH"),
    ] = None
    prompt: Annotated[Path | None, _agent("A template for the prompt.", metavar="PATH")] = None
    protocol: Annotated[Protocol, _agent("Text replies, or native tool calls.")] = Protocol.TEXT
    language: Annotated[str, _agent("The prompt's language: en or zh.")] = "en"
    instructions: Annotated[str | None, _agent("Text to add to the prompt.")] = None
    price: Annotated[
        str | None, _agent("The model's price in dollars per million tokens.", metavar="IN,OUT")
    ] = None
    approve: Annotated[list[str] | None, _agent("A tool that asks first. May be repeated.")] = None
    db: Db = None
    store_text: Annotated[bool, _agent("Whether to record questions, steps and answers.")] = True
    tag: Annotated[list[str] | None, _agent("A tag for the record. May be repeated.")] = None

    preset: Annotated[str | None, _limit("quick, standard, research or one of your own.")] = None
    presets: Annotated[Path | None, _limit("Your presets, if not in ./presets.toml.")] = None
    max_iterations: Annotated[int | None, _limit("Planning calls; 10 unless set.")] = None
    max_execution_time: Annotated[
        float | None, _limit("Seconds for a run.", "--max-execution-time", "--timeout")
    ] = None
    closing_time: Annotated[float | None, _limit("Seconds of that kept for closing.")] = None
    tool_timeout: Annotated[float | None, _limit("Seconds for each tool call.")] = None
    max_cost: Annotated[float | None, _limit("Dollars for a run.")] = None
    max_tokens: Annotated[int | None, _limit("Input and output tokens for a run.")] = None
    max_calls: Annotated[int | None, _limit("Model and tool calls for a run.")] = None
    confidence: Annotated[float | None, _limit("Stop above this confidence, 0 to 1.")] = None
    early_stopping_method: Annotated[
        Method | None, _limit("Whether a stopped run makes a closing call; generate unless set.")
    ] = None

    def portable(self, default_model: str) -> "AgentOptions":
        """The same agent with no store, for a process with other settings and another folder."""
        return replace(
            self,
            model=self.model or default_model,
            db=":memory:",
            tools=[path.absolute() for path in self.tools or ()],
            prompt=self.prompt and self.prompt.absolute(),
            presets=self.presets and self.presets.absolute(),
        )

    def build(self, **more: Any) -> "ReActExecutor":
        import react_agent as ra
        from react_agent.providers.model import Model

        wanted: list[tuple[Callable[[Any], Any], Any]] = [
            (ra.CostBasedTermination, self.max_cost),
            (ra.TokenBasedTermination, self.max_tokens),
            (ra.CallBasedTermination, self.max_calls),
            (ra.ConfidenceBasedTermination, self.confidence),
        ]
        given: dict[str, Any] = {
            "max_iterations": self.max_iterations,
            "max_execution_time": self.max_execution_time,
            "closing_time": self.closing_time,
            "tool_timeout": self.tool_timeout,
            "early_stopping_method": self.early_stopping_method and str(self.early_stopping_method),
            "termination": [condition(value) for condition, value in wanted if value is not None],
            "preset": self.preset and ra.Preset.load(self.preset, self.presets),
            "prompt": self.prompt,
            "instructions": self.instructions,
            "tags": self.tag,
            "require_approval": self.approve,
            "monitor": open_monitor(self.db, store_text=self.store_text),
        }
        price = self.price and ra.Price(*_rates(self.price))
        tools = [tool for path in self.tools or () for tool in ra.load_tools(path)]
        if all(tool.name != ra.calculator.name for tool in tools):
            tools.insert(0, ra.calculator)
        llm = ra.load_model(self.model)
        if price:
            given["prices"] = {Model(llm).name: price}
        return ra.ReActExecutor.from_llm(
            llm,
            tools,
            protocol=self.protocol.value,
            language=self.language,
            **{name: value for name, value in given.items() if value is not None},
            **more,
        )


def with_agent_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all of these flags, gathered in its `agent` argument."""
    shared = inspect.signature(AgentOptions).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "agent"]

    @wraps(command)
    def gathering(**flags: Any) -> None:
        command(agent=AgentOptions(**{name: flags.pop(name) for name in shared}), **flags)

    parameters = [*own, *shared.values()]
    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathering


def _rates(text: str) -> tuple[float, float]:
    try:
        price_in, price_out = map(float, text.replace("$", "").split(","))
    except ValueError:
        raise SetupError(f"--price takes two numbers, as in 2.5,10, not {text!r}.") from None
    return price_in, price_out
