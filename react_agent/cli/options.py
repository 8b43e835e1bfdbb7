"""The flags that every command with an agent shares, and the agent that they describe."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from react_agent.cli.store import Db, open_monitor
from react_agent.errors import SetupError

if TYPE_CHECKING:
    from react_agent.execution.executor import ReActExecutor


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object only.")]


def _agent_option(help: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Agent", **options)


def _limit_option(help: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Limits", **options)


@dataclass(frozen=True)
class AgentOptions:
    """Each field is one flag. `with_agent_options` adds them all to a command."""

    model: Annotated[
        str | None, _agent_option("local, local:NAME, openai:NAME or any LangChain model name.")
    ] = None
    tools: Annotated[
        list[Path] | None,
        _agent_option(
            "A Python file, a folder or an mcpServers file. May be repeated.", metavar="PATH"
        ),
    ] = None
    python: Annotated[
        bool, _agent_option("Let the agent run Python, in a sandbox.", "--python")
    ] = False
    folder: Annotated[
        Path | None, _agent_option("A folder that its Python may read and change.", metavar="PATH")
    ] = None
    prompt: Annotated[Path | None, _agent_option("A template for the prompt.", metavar="PATH")] = (
        None
    )
    protocol: Annotated[
        Literal["text", "tools"], _agent_option("Text replies, or native tool calls.")
    ] = "text"
    language: Annotated[str, _agent_option("The prompt's language: en or zh.")] = "en"
    instructions: Annotated[str | None, _agent_option("Text to add to the prompt.")] = None
    price: Annotated[
        str | None,
        _agent_option("The model's price in dollars per million tokens.", metavar="IN,OUT"),
    ] = None
    approve: Annotated[
        list[str] | None, _agent_option("A tool that needs your approval. May be repeated.")
    ] = None
    db: Db = None
    store_text: Annotated[
        bool, _agent_option("Whether to record questions, steps and answers.")
    ] = True
    tag: Annotated[list[str] | None, _agent_option("A tag for the record. May be repeated.")] = None

    preset: Annotated[
        str | None, _limit_option("quick, standard, research or one of your own.")
    ] = None
    presets: Annotated[
        Path | None, _limit_option("Your presets file. Default: ./presets.toml.")
    ] = None
    max_iterations: Annotated[
        int | None, _limit_option("The most reasoning steps. Default: 10.")
    ] = None
    max_execution_time: Annotated[
        float | None, _limit_option("Seconds for a run.", "--max-execution-time", "--timeout")
    ] = None
    closing_time: Annotated[
        float | None, _limit_option("Seconds of the timeout reserved for a final answer.")
    ] = None
    tool_timeout: Annotated[float | None, _limit_option("Seconds for each tool call.")] = None
    max_cost: Annotated[float | None, _limit_option("Dollars for a run.")] = None
    max_tokens: Annotated[int | None, _limit_option("Input and output tokens for a run.")] = None
    max_calls: Annotated[int | None, _limit_option("Model and tool calls for a run.")] = None
    confidence: Annotated[float | None, _limit_option("Stop above this confidence, 0 to 1.")] = None
    early_stopping_method: Annotated[
        Literal["generate", "force"] | None,
        _limit_option(
            "When a limit is hit, generate (the default) asks the model for a final answer."
        ),
    ] = None

    def portable(self, default_model: str | None) -> "AgentOptions":
        """A copy for a batch worker, with an explicit model, absolute paths and no database."""
        return replace(
            self,
            model=self.model or default_model,
            db=":memory:",
            tools=[path.absolute() for path in self.tools or ()],
            folder=self.folder and self.folder.absolute(),
            prompt=self.prompt and self.prompt.absolute(),
            presets=self.presets and self.presets.absolute(),
        )

    def to_document(self) -> dict[str, Any]:
        """The flags that a durable run keeps. The database's URL is left out for its password."""
        from pydantic_core import to_jsonable_python

        return dict(to_jsonable_python(replace(self.portable(self.model), db=None)._given()))

    def on_top_of(self, saved: dict[str, Any]) -> "AgentOptions":
        """The saved flags, with those given now in their place.

        Loading tools runs code, so only a person may name them, and never a database.
        """
        from pydantic import TypeAdapter

        if saved.get("tools") and not self.tools:
            raise SetupError(f"Give the run's --tools again: {', '.join(saved['tools'])}.")
        for flag in ("python", "folder"):
            if saved.get(flag) and not getattr(self, flag):
                raise SetupError(f"Give the run's --{flag} again.")
        return TypeAdapter(AgentOptions).validate_python(saved | self._given())

    def tool_flags(self) -> list[str]:
        """The flags that `on_top_of` needs to be given again."""
        flags = [word for path in self.tools or () for word in ("--tools", str(path))]
        flags += ["--python"] if self.python else []
        return [*flags, "--folder", str(self.folder)] if self.folder else flags

    def _given(self) -> dict[str, Any]:
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value not in (field.default, [])}

    def build(self, **more: Any) -> "ReActExecutor":
        """Build the executor that the flags describe. `more` is passed on to `from_llm`."""
        import react_agent as ra
        from react_agent.providers.model import Model

        conditions: list[tuple[Callable[[Any], Any], Any]] = [
            (ra.CostBasedTermination, self.max_cost),
            (ra.TokenBasedTermination, self.max_tokens),
            (ra.CallBasedTermination, self.max_calls),
            (ra.ConfidenceBasedTermination, self.confidence),
        ]
        options: dict[str, Any] = {
            "max_iterations": self.max_iterations,
            "max_execution_time": self.max_execution_time,
            "closing_time": self.closing_time,
            "tool_timeout": self.tool_timeout,
            "early_stopping_method": self.early_stopping_method,
            "termination": [
                condition(value) for condition, value in conditions if value is not None
            ],
            "preset": self.preset and ra.Preset.load(self.preset, self.presets),
            "prompt": self.prompt,
            "instructions": self.instructions,
            "tags": self.tag,
            "require_approval": self.approve,
            "monitor": open_monitor(self.db, store_text=self.store_text),
        }
        price = self.price and ra.Price(*_parse_price(self.price))
        tools = [tool for path in self.tools or () for tool in ra.load_tools(path)]
        if all(tool.name != ra.calculator.name for tool in tools):
            tools.insert(0, ra.calculator)
        if self.python:
            tools.append(ra.python_tool(folder=self.folder))
        elif self.folder:
            raise SetupError("--folder is for the Python tool. Add --python.")
        llm = ra.load_model(self.model)
        if price:
            options["prices"] = {Model(llm).name: price}
        return ra.ReActExecutor.from_llm(
            llm,
            tools,
            protocol=self.protocol,
            language=self.language,
            **{name: value for name, value in options.items() if value is not None},
            **more,
        )


def with_agent_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags of `AgentOptions` to a command, which receives them as its `agent` argument."""
    shared = inspect.signature(AgentOptions).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "agent"]

    @wraps(command)
    def wrapper(**flags: Any) -> None:
        command(agent=AgentOptions(**{name: flags.pop(name) for name in shared}), **flags)

    # Typer reads a command's flags from its signature.
    parameters = [*own, *shared.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _parse_price(text: str) -> tuple[float, float]:
    try:
        price_in, price_out = map(float, text.replace("$", "").split(","))
    except ValueError:
        raise SetupError(f"--price takes two numbers, as in 2.5,10, not {text!r}.") from None
    return price_in, price_out
