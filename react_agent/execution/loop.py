"""The ReAct loop, written once for sync and async code. A driver makes the calls that it yields."""

from react_agent.execution.acting.actor import Actor
from react_agent.execution.events import IterationEvent
from react_agent.execution.judge import NoClosingAnswer
from react_agent.execution.planning.planner import Planner
from react_agent.execution.run import Ending, Run
from react_agent.execution.state import Reply
from react_agent.records import AnswerSource, Stop, StopReason
from react_agent.runtime.effects import Flow
from react_agent.termination.halt import Halt

_ANSWERED = Stop(StopReason.FINAL_ANSWER)
_NO_CLOSING_CALL = (StopReason.CANCELLED, StopReason.MODEL_ERROR, StopReason.REFUSAL)


def react(run: Run, planner: Planner, actor: Actor) -> Flow[Ending]:
    """Plan and act until there is an answer. Any guard may raise `Halt`, from any depth."""
    state = run.state
    try:
        if run.continued and state.steps and not state.pending:  # It was interrupted between steps.
            _halt_on(state.stop() or run.check_observations())
        while True:
            if not state.pending:  # A durable run may go on from a reply that it has already.
                run.check_limits()
                yield from run.save()
                reply = yield from planner.plan()
                stop = run.add_reply(reply)
                if reply.finish is not None:
                    return answered_by_model(run, planner, reply, stop)
                _halt_on(stop)
            start = len(state.entries)
            if answer := (yield from actor.act()):
                return Ending(_ANSWERED, answer, AnswerSource.TOOL)
            steps = state.intermediate_steps(start)
            yield IterationEvent(steps, state.iterations, run.scope.clock.elapsed())
            _halt_on(run.check_observations())
    except Halt as halt:
        return (yield from close_stopped_run(run, planner, halt.stop))


def _halt_on(stop: Stop | None) -> None:
    if stop:
        raise Halt(stop)


def answered_by_model(run: Run, planner: Planner, reply: Reply, stop: Stop | None) -> Ending:
    """A final answer is kept even if it triggered a stop, unless that was for its content."""
    if stop and run.must_withhold(reply):
        run.begin_closing()
        return Ending(stop, planner.forced(stop), AnswerSource.FORCED)
    return Ending(stop or _ANSWERED, reply, AnswerSource.MODEL)


def close_stopped_run(run: Run, planner: Planner, stop: Stop) -> Flow[Ending]:
    """The best answer that a stopped run can still give."""
    if stop.reason == StopReason.AWAITING_APPROVAL:
        text = run.judge.words.say("awaiting_approval", tools=", ".join(stop.details["tools"]))
        return Ending(stop, run.judge.answer(text, text), AnswerSource.FORCED)
    run.begin_closing()
    failure = None
    if run.will_close and stop.reason not in _NO_CLOSING_CALL:
        run.save_stop(stop)
        try:
            answer = yield from planner.close()
            if not run.must_withhold(answer):
                return Ending(stop, answer, AnswerSource.GENERATED)
            failure = "A content condition flagged the reply."
        except NoClosingAnswer as error:
            failure = str(error)
    return Ending(stop, planner.forced(stop), AnswerSource.FORCED, failure)
