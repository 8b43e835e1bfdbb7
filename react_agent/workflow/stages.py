"""Adapts an executor, a model, a runnable or a function to be called as a stage."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from langchain_classic.agents import AgentExecutor
from langchain_core.agents import AgentFinish
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableLambda, RunnableSequence

from react_agent.errors import SetupError
from react_agent.execution.events import EndEvent
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.journal import RunJournal
from react_agent.execution.narration import narrate
from react_agent.execution.scope import open_scope
from react_agent.providers.model import is_model
from react_agent.records import RunRecord
from react_agent.runtime.effects import Call
from react_agent.termination.limits import NO_LIMITS, Limits

StepListener = Callable[[str, str], object]


def model_executor(llm: Runnable[Any, Any], **options: Any) -> ReActExecutor:
    """Wrap a model in an executor with no tools, so its calls are capped, retried and recorded."""
    defaults: Any = {"protocol": "tools", "prompt": "{input}", "early_stopping_method": "force"}
    return ReActExecutor.from_llm(llm, [], **defaults | options)


class Stage:
    """One unit of work in a workflow or review loop.

    An executor or a model is called with the prompt, another runnable with a dict of the prompt
    and the arguments, and a function with the arguments.
    """

    def __init__(self, name: str, worker: Any, **options: Any) -> None:
        self.name = options["name"] = name
        self._is_chain = isinstance(worker, RunnableSequence) and any(map(is_model, worker.steps))
        if self._is_chain:  # Inside an executor, the chain's model is capped and retried too.
            chain = RunnableLambda(lambda given: given["values"]) | worker | _as_agent_finish
            worker = ReActExecutor(agent=chain, tools=[], stream_runnable=False, **options)
        elif isinstance(worker, Runnable) and is_model(worker):
            worker = model_executor(worker, **options)
        elif not (isinstance(worker, Runnable) or callable(worker)):
            raise SetupError(
                f"The {name} stage must be an executor, a model, a runnable or a function, "
                f"not {worker!r}."
            )
        self._worker = worker

    def call(
        self,
        prompt: str,
        arguments: Mapping[str, Any],
        *,
        is_async: bool = False,
        share: Limits = NO_LIMITS,
        on_step: StepListener | None = None,
        resume: RunRecord | None = None,
        journal: RunJournal | None = None,
    ) -> Call:
        """Build the call. `share` is its part of the budget when calls run concurrently.

        An executor saves its steps in `journal`. It continues from those, or else from `resume`'s.
        """
        worker, values = self._worker, {"input": prompt, **arguments}
        if isinstance(worker, ReActExecutor):
            inputs = {"input": prompt, "values": values} if self._is_chain else {"input": prompt}
            run = worker.ainvoke if is_async else partial(_invoke_reporting_steps, worker, on_step)
            run = partial(run, inputs, resume=resume, journal=journal)
            return Call(self.name, partial(_run_with_share, share, run), is_async)
        if isinstance(worker, Runnable):
            given = {"input": prompt} if isinstance(worker, AgentExecutor) else values
            is_async = _is_async(worker, is_async)
            run = worker.ainvoke if is_async else worker.invoke
            return Call(self.name, partial(run, given), is_async)
        return Call(self.name, partial(worker, *arguments.values()))


def content_of(value: Any) -> Any:
    """A stage's result, unwrapped from a message or from an executor's output dict."""
    if isinstance(value, Mapping) and "output" in value:
        value = value["output"]
    return str(value.text) if isinstance(value, BaseMessage) else value


def _as_agent_finish(value: Any) -> AgentFinish:
    return AgentFinish({"output": content_of(value)}, "")


def _run_with_share(share: Limits, run: Callable[..., Any]) -> Any:
    return run(scope=open_scope(share))


def _invoke_reporting_steps(
    executor: ReActExecutor, on_step: StepListener | None, inputs: Any, **options: Any
) -> Any:
    if on_step is None:
        return executor.invoke(inputs, **options)
    with closing(executor.events(inputs, answer_deltas=False, **options)) as events:
        for event in events:
            for label, text in narrate(event):
                on_step(label, text)
    assert isinstance(event, EndEvent)
    return event.result


def _is_async(runnable: Runnable[Any, Any], preferred: bool) -> bool:
    """Whether to call it as async. A lambda with only one kind of function leaves no choice."""
    has_sync, has_async = hasattr(runnable, "func"), hasattr(runnable, "afunc")
    has_one_kind = isinstance(runnable, RunnableLambda) and has_sync != has_async
    return has_async if has_one_kind else preferred
