"""The ReAct loop, written once for sync and async code. A driver makes the calls that it yields."""

from react_agent.execution.acting.actor import Actor
from react_agent.execution.events import IterationEvent
from react_agent.execution.planning.planner import NoClosingAnswer, Planner
from react_agent.execution.run import Ending, Run
from react_agent.records import AnswerSource, Stop, StopReason
from react_agent.runtime.effects import Flow
from react_agent.termination.halt import Halt

_NO_CLOSING_CALL = (StopReason.CANCELLED, StopReason.MODEL_ERROR, StopReason.REFUSAL)


def react(run: Run, planner: Planner, actor: Actor) -> Flow[Ending]:
    """Plan and act until there is an answer. Any guard may raise `Halt`, from any depth."""
    state, answered = run.state, Stop(StopReason.FINAL_ANSWER)
    try:
        while True:
            run.check_limits()
            reply = yield from planner.plan()

            stop = run.check_reply(reply)
            if reply.finish is not None:
                return Ending(stop or answered, reply.finish, AnswerSource.MODEL)
            if stop:
                raise Halt(stop)

            start = len(state.entries)
            if direct := (yield from actor.act()):
                return Ending(answered, planner.finish(direct.value), AnswerSource.TOOL)
            steps = state.intermediate_steps(start)
            yield IterationEvent(steps, state.iterations, run.scope.clock.elapsed())

            if stop := run.check_observations():
                raise Halt(stop)
    except Halt as halt:
        return (yield from _close(run, planner, halt.stop))


def _close(run: Run, planner: Planner, stop: Stop) -> Flow[Ending]:
    """The best answer that a stopped run can still give."""
    run.begin_closing()
    failure = None
    if run.options.will_close and stop.reason not in _NO_CLOSING_CALL:
        try:
            return Ending(stop, (yield from planner.close()), AnswerSource.GENERATED)
        except NoClosingAnswer as error:
            failure = str(error)
    return Ending(stop, planner.forced(stop), AnswerSource.FORCED, failure)
