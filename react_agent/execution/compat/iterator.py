"""`iter`, `stream` and `astream`: the loop's events, in the shapes that stock gives them."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any, cast

from langchain_classic.agents import AgentExecutorIterator
from langchain_core.agents import AgentAction, AgentStep
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.utils import AddableDict

from react_agent.execution.events import IterationEnded, Observed
from react_agent.execution.result import RunResult
from react_agent.execution.session import Options, session
from react_agent.runtime.drivers import adrive, drive
from react_agent.runtime.effects import Flow

if TYPE_CHECKING:
    from react_agent.execution.executor import ReActExecutor


class RunIterator(AgentExecutorIterator):
    def __init__(
        self,
        executor: ReActExecutor,
        inputs: Any,
        config: RunnableConfig,
        options: Options,
        *,
        yield_actions: bool,
    ) -> None:
        super().__init__(
            executor,
            inputs,
            config.get("callbacks"),
            tags=config.get("tags"),
            include_run_info=options.include_run_info,
            yield_actions=yield_actions,
        )
        self._config, self._options = config, options

    def __iter__(self) -> Generator[AddableDict, None, None]:
        with closing(drive(self._session(is_async=False))) as events:
            for event in events:
                if (chunk := self._chunk(event)) is not None:
                    yield chunk

    async def __aiter__(self) -> AsyncGenerator[AddableDict, None]:
        async with aclosing(adrive(self._session(is_async=True))) as events:
            async for event in events:
                if (chunk := self._chunk(event)) is not None:
                    yield chunk

    def _session(self, *, is_async: bool) -> Flow[None]:
        self.reset()
        config: RunnableConfig = {
            **self._config,
            "callbacks": self.callbacks,
            "tags": self.tags or [],
        }
        executor = cast("ReActExecutor", self.agent_executor)
        return session(
            executor, self.inputs, config, self._options, is_async=is_async, streaming=True
        )

    def _chunk(self, event: Any) -> AddableDict | None:
        match event:
            case RunResult():
                self.iterations, self.time_elapsed = event.record.iterations, event.record.elapsed
                return event
            case IterationEnded():
                self.iterations, self.time_elapsed = event.iterations, event.elapsed
                self.intermediate_steps.extend(event.pairs)
                return None if self.yield_actions else AddableDict(intermediate_step=event.pairs)
            case AgentAction() if self.yield_actions:
                return AddableDict(actions=[event], messages=event.messages)
            case Observed() if self.yield_actions:
                step = AgentStep(action=event.action, observation=event.observation)
                return AddableDict(steps=[step], messages=step.messages)
        return None
