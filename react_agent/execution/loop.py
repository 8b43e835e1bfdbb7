"""The ReAct loop, written once. It does no I/O: a driver carries out what it yields."""

from react_agent.execution.acting.toolbox import Toolbox
from react_agent.execution.events import Ending, IterationEnded
from react_agent.execution.planning.planner import NoClosingAnswer, Planner
from react_agent.execution.run import Run
from react_agent.records import AnswerSource, Stop, StopReason
from react_agent.runtime.effects import Flow
from react_agent.termination.halt import Halt


def react(run: Run, planner: Planner, toolbox: Toolbox) -> Flow[Ending]:
    """Plan and act until there is an answer. Any guard may raise `Halt`, from any depth."""
    answered = Stop(StopReason.FINAL_ANSWER)
    try:
        while True:
            run.require_room()
            reply = yield from planner.plan()

            stop = run.judge(reply)
            if reply.finish is not None:
                return Ending(stop or answered, reply.finish, AnswerSource.MODEL)
            if stop:
                raise Halt(stop)

            acted = yield from toolbox.act(run, reply)
            if acted.direct is not None:
                return Ending(answered, planner.finish(acted.direct[0]), AnswerSource.TOOL)
            yield IterationEnded(acted.pairs, run.iterations, run.scope.clock.elapsed())

            if stop := run.review():
                raise Halt(stop)
    except Halt as halt:
        return (yield from _close(run, planner, halt.stop))


def _close(run: Run, planner: Planner, stop: Stop) -> Flow[Ending]:
    """The best answer that a stopped run can still give."""
    run.wind_up()
    failure = None
    if run.will_close and stop.reason not in (StopReason.CANCELLED, StopReason.MODEL_ERROR):
        try:
            return Ending(stop, (yield from planner.close()), AnswerSource.GENERATED)
        except NoClosingAnswer as error:
            failure = str(error)
    return Ending(stop, planner.forced(stop), AnswerSource.FORCED, failure)
