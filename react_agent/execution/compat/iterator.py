"""`iter`, `stream` and `astream`: a run's events, as the chunks that `AgentExecutor` gives."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import Any, Protocol

from langchain_classic.agents import AgentExecutor, AgentExecutorIterator
from langchain_core.agents import AgentStep
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.utils import AddableDict

from react_agent.execution.events import (
    ActionEvent,
    EndEvent,
    Event,
    IterationEvent,
    ObservationEvent,
)
from react_agent.runtime.drivers import adrive, drive
from react_agent.runtime.effects import Flow


class StartRun(Protocol):
    def __call__(self, given: Any, config: RunnableConfig, *, is_async: bool) -> Flow[None]: ...


class RunIterator(AgentExecutorIterator):
    """Starts a new run each time that it is iterated over, as stock's iterator does."""

    def __init__(
        self,
        executor: AgentExecutor,
        start: StartRun,
        inputs: Any,
        config: RunnableConfig,
        *,
        yield_actions: bool,
    ) -> None:
        callbacks, tags = config.get("callbacks"), config.get("tags")
        super().__init__(executor, inputs, callbacks, tags=tags, yield_actions=yield_actions)
        self._start, self._config = start, config

    def __iter__(self) -> Generator[AddableDict, None, None]:
        with closing(drive(self._flow(is_async=False))) as events:
            for event in events:
                if (chunk := self._chunk(event)) is not None:
                    yield chunk

    async def __aiter__(self) -> AsyncGenerator[AddableDict, None]:
        async with aclosing(adrive(self._flow(is_async=True))) as events:
            async for event in events:
                if (chunk := self._chunk(event)) is not None:
                    yield chunk

    def _flow(self, *, is_async: bool) -> Flow[None]:
        self.reset()
        config: RunnableConfig = {"callbacks": self.callbacks, "tags": self.tags or []}
        return self._start(self.inputs, self._config | config, is_async=is_async)

    def _chunk(self, event: Event) -> AddableDict | None:
        match event:
            case EndEvent(result):
                record = result.record
                self.iterations, self.time_elapsed = record.iterations, record.elapsed
                return result
            case IterationEvent(steps, iterations, elapsed):
                self.iterations, self.time_elapsed = iterations, elapsed
                self.intermediate_steps.extend(steps)
                return None if self.yield_actions else AddableDict(intermediate_step=steps)
            case ActionEvent(action) if self.yield_actions:
                return AddableDict(actions=[action], messages=action.messages)
            case ObservationEvent(action, _, value) if self.yield_actions:
                step = AgentStep(action=action, observation=value)
                return AddableDict(steps=[step], messages=step.messages)
        return None
