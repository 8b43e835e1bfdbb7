"""Which batch an agent's rows belong to, and whether a stored row is still that agent's answer."""

import inspect
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from decimal import Decimal
from functools import partial
from importlib.resources import files
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.prompts import BasePromptTemplate
from langchain_core.tools import BaseTool
from pydantic import BaseModel, PydanticInvalidForJsonSchema

from react_agent.batch.rows import Answer, digest
from react_agent.errors import SetupError
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.text import as_text
from react_agent.guarding.graph_executor import GraphAgent, as_executor
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.prompts.signatures import outline_tool
from react_agent.providers.model import Model
from react_agent.providers.tools import tool_function
from react_agent.records import FINISHED, RunRecord, StopReason
from react_agent.schemas import InvalidValue
from react_agent.termination.caps import Cap
from react_agent.termination.limits import Limits

_IGNORED_MODEL_SETTINGS = ("stream", "timeout", "max_retries")
# These cannot change an answer, or else are described in a way of their own.
_IGNORED_FIELDS = {"name", "tags", "metadata", "verbose", "callbacks", "callback_manager"}
_IGNORED_FIELDS |= {"monitor", "prices", "preset", "return_intermediate_steps", "approver"}
_IGNORED_FIELDS |= {"agent", "tools", "termination", "max_iterations", "max_execution_time"}
_LIMIT_REASONS = (
    StopReason.MAX_ITERATIONS,
    StopReason.TIMEOUT,
    StopReason.COST,
    StopReason.TOKENS,
    StopReason.MAX_CALLS,
    StopReason.TRUNCATED,
)
_SCALARS = (str, int, float, Decimal, type(None))
_DEEPEST = 8


class Setup:
    """All that can change a row, apart from its question and the batch's own id."""

    def __init__(self, executor: ReActExecutor, monitor: TerminationMonitor) -> None:
        self._monitor, self._format = monitor, getattr(executor.agent, "answer_format", None)
        self._limits = executor.limits.numbers
        self._digest = digest(behaviour(executor), 16)
        self.stamp = {"digest": self._digest, "limits": self._limits}
        """What is stored with each answer."""

    def would_give(self, answer: Answer) -> bool:
        """Whether this setup could have given the answer, so that its row need not run again."""
        if answer.setup is None:
            return self._fits(answer)
        if answer.setup["digest"] != self._digest:
            return False
        before = answer.setup["limits"]
        if before != self._limits and answer.reason in _LIMIT_REASONS:
            return False
        tighter = {k: v for k, v in self._limits.items() if k not in before or v < before[k]}
        if not tighter:
            return True
        try:
            needs = _needs(answer, self._monitor.get(answer.run_id))
        except SetupError:  # Its record has been deleted.
            return False
        # From half of a limit on, the model may be told that the end is near.
        return all(2 * needs[name] <= limit for name, limit in tighter.items())

    def _fits(self, answer: Answer) -> bool:
        """Releases 0.1 and 0.2 stored no setup, so only the answer itself can show a change."""
        used = {"max_iterations": answer.iterations, "max_cost": answer.cost or 0}
        if answer.reason in FINISHED:
            used["max_execution_time"] = answer.elapsed
        if self._format and not answer.forced:
            try:
                self._format.parse(answer.output)
            except InvalidValue:
                return False
        return all(amount <= self._limits.get(name, amount) for name, amount in used.items())


def _needs(answer: Answer, record: RunRecord) -> dict[str, float]:
    """What the row needed of each limit, with the room that a run keeps for its closing call."""
    usage, needs = record.usage, record.needs
    return {
        "max_iterations": answer.iterations - 0.5,  # Nothing follows the last reply.
        "max_execution_time": max(answer.elapsed, needs.time if needs else 0),
        "max_cost": max(answer.cost or 0, float(needs.cost) if needs else 0),
        "max_tokens": max([usage.total_tokens, *(step.needed_tokens for step in record.steps)]),
        "max_calls": usage.model_calls + usage.tool_calls,
        "max_model_calls": usage.model_calls,
        "max_tool_calls": usage.tool_calls,
    }


def behaviour(executor: ReActExecutor, depth: int = 0) -> Any:
    """What `fingerprint` leaves out, other than the hard limits, as JSON."""
    agent, model = executor.agent, executor._parts().model
    parts: Any
    if isinstance(agent, ReActAgent):
        answer_format, summarizer = agent.answer_format, agent.summarizer
        parts = [answer_format and answer_format.json_schema, agent.window]
        parts.append(summarizer and _model_settings(summarizer))
    elif isinstance(agent, GraphAgent):
        described = agent.described()
        parts = [_described(described.get("initial_response_format"))]
        parts += [_tool_settings(t, depth) for t in described.values() if isinstance(t, BaseTool)]
    else:
        links = getattr(getattr(agent, "runnable", None), "steps", ())
        parts = [type(link).__name__ for link in links]
    rules = [
        _described(rule)
        for rule in executor.condition.alternatives()
        if not (isinstance(rule, Cap) or rule.limits.shared)
    ]
    tools = {tool.name: _tool_settings(tool, depth) for tool in executor.tools}
    return [parts, model and _model_settings(model), tools, rules, _changed_fields(executor)]


def _model_settings(model: Model) -> Any:
    ignored = (*_IGNORED_MODEL_SETTINGS, "tools")
    settings = {k: v for k, v in model.parameters.items() if k not in ignored and v is not None}
    fallbacks = [Model(other).name for other in getattr(model.runnable, "fallbacks", ())]
    return [model.name, _described(settings), fallbacks]


def _tool_settings(tool: BaseTool, depth: int) -> Any:
    """A tool's function may keep state in its closure, so only a sub-agent is read from there."""
    settings = {
        k: v for k, v in _changed_fields(tool).items() if isinstance(vars(tool)[k], _SCALARS)
    }
    found = [settings, _described(tool.metadata or {}), tool.args]
    inner = _closure(tool_function(tool)).get("agent") if depth < _DEEPEST else None
    with suppress(SetupError):
        if agent := as_executor(inner):
            found += [fingerprint(agent), behaviour(agent, depth + 1), agent.limits.numbers]
    return found


def _changed_fields(model: BaseModel) -> dict[str, Any]:
    """Defaults are left out, so that a release that adds a setting restarts no batch."""
    return {
        name: described
        for name, field in type(model).model_fields.items()
        if name not in _IGNORED_FIELDS
        and (described := _described(getattr(model, name)))
        != _described(field.get_default(call_default_factory=True, validated_data={}))
    }


def _described(value: Any, depth: int = 0) -> Any:
    """JSON that is the same in every process. What may change with use is left out of objects."""
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, re.Pattern | Limits):
        return value.numbers if isinstance(value, Limits) else [value.pattern, value.flags]
    if depth > _DEEPEST:
        return type(value).__name__
    if isinstance(value, Mapping):
        return {str(key): _described(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_described(item, depth + 1) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=str)
    if isinstance(value, type):
        with suppress(PydanticInvalidForJsonSchema):  # As a tool's is, if it takes the runtime.
            if issubclass(value, BaseModel):
                return value.model_json_schema()
        return value.__name__
    if isinstance(value, partial):
        given = _settings_in({**dict(enumerate(value.args)), **value.keywords})
        return _described([value.func, given], depth + 1)
    if inspect.isroutine(value):
        state = {**_closure(value), "self": getattr(value, "__self__", None)}
        return [_source(value), _described(_settings_in(state), depth + 1)]
    if is_dataclass(value):
        state = {field.name: getattr(value, field.name, None) for field in fields(value)}
    else:
        state = _settings_in(getattr(value, "__dict__", {}))
    return [type(value).__name__, _source(type(value)), _described(state, depth + 1)]


def _settings_in(state: Mapping[Any, Any]) -> dict[Any, Any]:
    kinds = (*_SCALARS, tuple, frozenset, re.Pattern, Limits)
    return {
        name: value
        for name, value in state.items()
        if isinstance(value, kinds) or hasattr(value, "should_terminate")
    }


def _closure(function: Any) -> Mapping[str, Any]:
    with suppress(TypeError, ValueError):
        return inspect.getclosurevars(function).nonlocals
    return {}


def fingerprint(executor: ReActExecutor) -> str:
    """A hash of the agent's model, tools and prompt. It is in stored ids, and must not change."""
    agent, model = executor.agent, executor._parts().model
    parameters = model.parameters if model else {}
    prompt: Any
    if isinstance(agent, ReActAgent):
        given = agent.prompt
        wording = _template(given.template) or _packaged_prompt_salt(given.words.language)
        prompt = [given.native, given.instructions, wording]
        prompt += [message.pretty_repr() for message in agent.user_examples]
    elif isinstance(agent, GraphAgent):
        prompt = {name: _graph_part(part) for name, part in agent.described().items()}
    else:
        links = getattr(getattr(agent, "runnable", None), "steps", ())
        legacy = getattr(getattr(agent, "llm_chain", None), "prompt", None)
        prompt = [_template(link) for link in (*links, legacy)]
    settings = {
        name: value
        for name, value in parameters.items()
        if name not in _IGNORED_MODEL_SETTINGS and isinstance(value, str | int | float)
    }
    tools = [(outline_tool(tool), _tool_source(tool)) for tool in executor.tools]
    return digest([model and model.name, settings, prompt, sorted(tools)], 8)


def _packaged_prompt_salt(language: str) -> Any:
    """A constant that stands for the packaged prompt, so that rewording it restarts no batch.

    Release 0.1 hashed that prompt's text. `id_salt.json` is a frozen copy, which keeps the ids of
    its batches valid. No model ever sees it, and it must not change.
    """
    salts = json.loads(files(__package__).joinpath("id_salt.json").read_bytes())
    return salts.get(language, language)


def _template(link: Any) -> Any:
    if not isinstance(link, BasePromptTemplate):
        return None
    partials = {k: v for k, v in link.partial_variables.items() if isinstance(v, str)}
    return [link.pretty_repr(), partials]  # type: ignore[attr-defined]


def _graph_part(part: Any) -> Any:
    if isinstance(part, BaseTool):
        return outline_tool(part), _tool_source(part)
    if isinstance(part, BaseMessage | str):
        return as_text(part)
    return _source(part) if inspect.isroutine(part) else type(part).__name__


def _tool_source(tool: Any) -> str:
    """The source code of a user's tool, or an empty string if it is not available."""
    return _source(tool_function(tool))


def _source(function: Any) -> str:
    if (getattr(function, "__module__", None) or "").startswith(("react_agent.", "langchain")):
        return ""  # Otherwise, upgrading a library would make every batch run again.
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""
