"""Connects a guarded model to the limits of the run that calls it."""

from collections.abc import Callable

from react_agent.execution.run import Run
from react_agent.providers.calling import ModelCaller
from react_agent.providers.guarded import GuardedModel
from react_agent.runtime.effects import Call, Flow


def model_caller(
    run: Run,
    model: GuardedModel | None,
    perform: Callable[[list[Call]], Flow[None]],
    on_reply: Callable[[float], object],
) -> ModelCaller:
    scope = run.scope
    return ModelCaller(
        model, scope.meter, scope.cancellation, scope.throttle, perform, on_reply, run.is_async
    )
