"""`ReviewLoop`: drafts a text, then reviews and rewrites it until it passes or a limit is hit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self
from uuid import uuid4

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
from langchain_core.runnables.config import merge_configs
from langgraph.runtime import Runtime

from react_agent.analysis import plotting
from react_agent.execution.text import as_text
from react_agent.metering.prices import Price
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.prompts.wording import wording
from react_agent.records import RunRecord, Stop
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.drivers import aresult_of, result_of
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.conditions import any_of, as_conditions
from react_agent.termination.halt import Halt
from react_agent.termination.resources import ResourceBasedTermination
from react_agent.views.html import run_view
from react_agent.workflow.iteration import (
    IterationConfig,
    LoopStatus,
    Phase,
    limits_of,
    rules_of,
    status_of,
)
from react_agent.workflow.reviews import Review, read_review
from react_agent.workflow.rules import Round
from react_agent.workflow.stage_runner import StageRunner, record_fields, stage_error
from react_agent.workflow.stages import Stage, content_of

_RUNTIME_KEY = "__pregel_runtime"
"""Where a graph looks in its config for the context to inherit. A test pins it."""


@dataclass(frozen=True)
class ReviewResult:
    """A review loop's result. `best` is the passing or highest-rated draft, if there is one."""

    reason: str
    best: str | None
    best_score: float | None
    drafts: tuple[str, ...]
    reviews: tuple[Review, ...]
    thresholds: tuple[float, ...]
    status: LoopStatus
    record: RunRecord = field(repr=False)

    def plot(self) -> Any:
        """A matplotlib figure of the scores by round."""
        return plotting().plot_scores([review.score for review in self.reviews], self.thresholds)

    def _repr_html_(self) -> str:
        return run_view(self.record)


class ReviewLoop:
    """Improves a draft until a review passes or a limit is reached, and keeps the best one.

    A stage is an executor, a model, a runnable, or a sync or async function: `draft(task)`,
    `review(task, text) -> Review` and `rewrite(task, text, review)`. A model or an executor gets
    a packaged prompt in `language="en"` or `"zh"`. Any other runnable gets a dict of the function's
    arguments, with that prompt as `input`. You can read `status` while the loop runs.
    """

    def __init__(
        self,
        draft: Any,
        review: Any,
        rewrite: Any,
        config: IterationConfig | None = None,
        monitor: TerminationMonitor | None = None,
        *,
        termination: Any = None,
        prices: Mapping[str, Price] | None = None,
        language: str = "en",
        tags: Iterable[str] = (),
    ) -> None:
        self.config = config = config or IterationConfig()
        self.monitor = monitor or TerminationMonitor(max_runs=100)
        self.status = status_of(config, "initial", (), 0, ended=False)
        """The progress of the latest run. It can be read from any thread, at any time."""
        self._prices, self._words, self._tags = dict(prices or {}), wording(language), tuple(tags)
        workers = {"draft": draft, "review": review, "rewrite": rewrite}
        self._stages = {n: Stage(n, worker, prices=self._prices) for n, worker in workers.items()}
        conditions = as_conditions(termination)
        if (resources := (config.max_memory_mb, config.max_cpu_seconds)) != (None, None):
            conditions.append(ResourceBasedTermination(*resources))
        self._condition = any_of(conditions)

    @classmethod
    def from_llm(cls, llm: Runnable[Any, Any], **options: Any) -> Self:
        """A loop in which one model does each stage, with the packaged prompts."""
        return cls(**{"draft": llm, "review": llm, "rewrite": llm, **options})

    def run(
        self, task: str, *, cancel: CancelToken | None = None, context: Any = None
    ) -> ReviewResult:
        """Run the loop to its end. A stage that raises ends it with `stage_error`.

        `context` is your own data for the stages' tools and conditions. It is never stored.
        """
        run = _ReviewRun(self, task, cancel, context, is_async=False)

        def loop(_: str) -> ReviewResult:
            return result_of(run.flow())

        return RunnableLambda(loop, name="ReviewLoop").invoke(task, run.stage_config())

    async def arun(
        self, task: str, *, cancel: CancelToken | None = None, context: Any = None
    ) -> ReviewResult:
        """`run`, for async code."""
        run = _ReviewRun(self, task, cancel, context, is_async=True)

        async def loop(_: str) -> ReviewResult:
            return await aresult_of(run.flow())

        return await RunnableLambda(loop, name="ReviewLoop").ainvoke(task, run.stage_config())


class _ReviewRun:
    """One run of a `ReviewLoop`. Its stages go through a `StageRunner`, as a workflow's do."""

    def __init__(
        self,
        loop: ReviewLoop,
        task: str,
        cancel: CancelToken | None,
        context: Any,
        *,
        is_async: bool,
    ) -> None:
        self._loop, self._task, self._is_async = loop, task, is_async
        config = loop.config
        self._rules = rules_of(config)
        self._scale = 10 if config.target_quality_score <= 10 else 100
        self._runner = StageRunner(
            str(uuid4()),
            limits_of(config),
            loop._condition,
            loop.monitor,
            prices=loop._prices,
            words=loop._words,
            stage_timeout=config.stage_timeout,
            cancel=cancel,
            context=context,
            tags=loop._tags,
        )
        self._phase: Phase = "initial"
        self._drafts: list[str] = []
        self._reviews: list[Review] = []
        self._rounds: list[Round] = []
        self._runner.scope.show(self._fields)

    def stage_config(self) -> RunnableConfig:
        """What the stages inherit: their models are metered, and their graphs get the context."""
        inherited = ensure_config()
        runtime = inherited["configurable"].get(_RUNTIME_KEY) or Runtime()
        runtime = runtime.merge(Runtime(context=self._runner.scope.context))
        callbacks = self._runner.callback.handlers()
        return merge_configs(
            inherited, {"callbacks": callbacks, "configurable": {_RUNTIME_KEY: runtime}}
        )

    def flow(self) -> Flow[ReviewResult]:
        """Draft, and then review and rewrite until something says to stop."""
        try:
            self._update_status("initial")
            yield from self._add_draft("draft", {"task": self._task})
            while (stop := (yield from self._review())) is None:
                self._runner.check_conditions(self._rounds, self._drafts[-1])
                self._update_status("rewrite_cycle")
                given = {"task": self._task, "text": self._drafts[-1], "review": self._reviews[-1]}
                yield from self._add_draft("rewrite", given)
        except Halt as halt:
            stop = halt.stop
        except BaseException as error:
            self._update_status(self._phase, ended=True)
            close = self._runner.scope.close_with_error
            yield from close(error, "condition_error", is_async=self._is_async, **self._fields())
            raise
        return (yield from self._finish(stop))

    def _review(self) -> Flow[Stop | None]:
        self._update_status("rewrite_cycle" if self._rounds else "first_review")
        text = self._drafts[-1]
        self._runner.check_conditions(self._rounds, text)
        ask = partial(self._call, "review", {"task": self._task, "text": text})
        (review,) = yield from self._runner.run_and_parse(
            [ask], partial(read_review, scale=self._scale)
        )
        if isinstance(review, Halt):
            raise review
        self._reviews.append(review)
        self._rounds.append(review.as_round(text))
        return self._rules.stop_after(self._rounds)

    def _finish(self, stop: Stop) -> Flow[ReviewResult]:
        best, fields = self._rules.best(self._rounds), self._fields()
        record = yield from self._runner.scope.close(stop, is_async=self._is_async, **fields)
        return ReviewResult(
            reason=record.reason,
            best=fields["output"],
            best_score=best.score if best else None,
            drafts=tuple(self._drafts),
            reviews=tuple(self._reviews),
            thresholds=tuple(self._rules.threshold(n + 1) for n in range(len(self._rounds))),
            status=self._update_status(self._phase, ended=True),
            record=record,
        )

    def _fields(self) -> dict[str, Any]:
        best = self._rules.best(self._rounds)
        text = best.output if best else next(iter(self._drafts), None)
        fields = {"kind": "review_loop", "input": as_text(self._task)}
        return fields | record_fields(self._rounds, text)

    def _add_draft(self, stage: str, given: dict[str, Any]) -> Flow[None]:
        text = content_of((yield from self._runner.run_stage(self._call(stage, given))))
        if text is None:
            raise stage_error(f"The {stage} stage returned None, not a text.")
        self._drafts.append(as_text(text))

    def _call(self, stage: str, given: dict[str, Any], note: str = "") -> Call:
        feedback = self._reviews[-1].feedback if self._reviews else ""
        prompt = self._runner.words.say(stage, **given, feedback=feedback, scale=self._scale)
        return self._loop._stages[stage].call(prompt + note, given, is_async=self._is_async)

    def _update_status(self, phase: Phase, *, ended: bool = False) -> LoopStatus:
        self._phase, rewrites = phase, max(len(self._drafts) - 1, 0)
        status = status_of(self._loop.config, phase, self._rounds, rewrites, ended=ended)
        self._loop.status = status
        return status
