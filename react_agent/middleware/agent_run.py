"""One run of a `create_agent` graph. The graph has the loop, and calls in here at each step."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage
from langgraph.errors import GraphInterrupt

from react_agent.execution.answer_format import AnswerFormat
from react_agent.execution.loop import close_stopped_run
from react_agent.execution.run import Ending
from react_agent.execution.state import Advice, Reply
from react_agent.execution.text import answer_text, as_text
from react_agent.middleware.graph_state import SUSPENDED
from react_agent.middleware.history import (
    latest_reply,
    latest_results,
    missing_results,
    with_notes,
)
from react_agent.middleware.lifetime import RunLifetime
from react_agent.middleware.nodes import GuardedNode
from react_agent.middleware.planner import Handler, RequestPlanner
from react_agent.records import AnswerSource, StepStatus, Stop, StopReason
from react_agent.runtime.cancellation import CancelScope, PassiveToken
from react_agent.runtime.effects import Call, Do, Flow, Perform
from react_agent.termination.halt import Halt

State = Mapping[str, Any]

_ANSWERED = Stop(StopReason.FINAL_ANSWER)
_NO_MODEL_CALLS = CancelScope(tokens=(PassiveToken(),))
_NO_MODEL_CALLS.tokens[0].cancel()


class AgentRun:
    def __init__(self, lifetime: RunLifetime, own_name: str) -> None:
        self._lifetime = lifetime
        self._run, self._graph, self._tools = lifetime.run, lifetime.graph, lifetime.tools
        self._planner = RequestPlanner(self._run, lifetime.callbacks)
        self._notes = self._tools.advice()
        self._response_format: Any = None
        self._ended_by: str | None = None
        """The other middleware that sent the graph to its end, if one did."""
        self._skipped_a_check = False
        """Whether a hook was cut short that may have been a guardrail."""
        self.meter = lifetime.meter
        self._guard_nodes(own_name)

    def call_model(self, request: ModelRequest[Any], handler: Handler) -> Flow[ModelResponse[Any]]:
        """The model's reply. If the run has to stop, the response ends with its answer."""
        run, planner, lifetime = self._run, self._planner, self._lifetime
        if run.closing:  # Other middleware asks again, although the run has stopped.
            return (yield from self._answer([]))
        lifetime.ending, run.error_reason = None, "error"
        self._response_format, kept = request.response_format, []
        try:
            self._check_before_planning(request.state)
            planner.prepare(request, handler, self._prompt(request))
            reply = yield from planner.plan()
            stop = run.check_reply(reply)
            if reply.finish is not None and planner.has_failed:
                failure = Stop(StopReason.MODEL_ERROR, {"error": reply.text})
                lifetime.ending = Ending(failure, reply.finish, AnswerSource.FORCED)
                return planner.response
            if reply.finish is not None:
                lifetime.ending = planner.ending(
                    stop or _ANSWERED, reply.finish, AnswerSource.MODEL
                )
                return self._with_every_result(
                    planner.response, run.options.words.say("unfinished")
                )
            if stop := stop or self._unreadable(reply):
                if reply.actions and not reply.truncated:
                    unfinished = run.options.words.say("unfinished")
                    kept = self._with_every_result(planner.response, unfinished).result
                raise Halt(stop)
            if reply.error:
                run.add_step(None, StepStatus.UNUSABLE, error=str(reply.error))
                return self._with_every_result(planner.response, str(reply.error))
            return planner.response
        except Halt as halt:
            planner.prepare(request, handler, [*self._prompt(request), *kept])
            yield from self._close(halt.stop)
        return (yield from self._answer(kept))

    def call_tool(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Flow[Any]:
        self.meter(request.runtime.config.get("callbacks"))
        try:
            return (yield from self._tools.call(request, handler))
        except GraphInterrupt:
            self._lifetime.save()
            raise

    def finish(self, state: State) -> Flow[dict[str, Any]]:
        """The graph's last update: the stop reason, and an answer if the run still lacks one."""
        lifetime, messages = self._lifetime, state["messages"]
        update: dict[str, Any] = {SUSPENDED: None} if state.get(SUSPENDED) else {}
        self._tools.add_steps(messages)
        lifetime.ending = lifetime.ending or self._ending_in(messages)
        if lifetime.ending is None:
            update |= yield from self._forced_update(state)
        assert lifetime.ending is not None
        lifetime.has_finished = True
        return update | {"stop_reason": str(lifetime.ending.stop.reason)}

    def _check_before_planning(self, state: State) -> None:
        run, tools = self._run, self._tools
        tools.add_steps(state["messages"])
        stop = tools.stop or (run.check_observations() if run.state.steps else None)
        if stop:
            raise Halt(stop)
        if isinstance(run.state.latest, Advice):
            self._notes = tools.advice()
        run.check_limits()
        if self._graph.steps_left < self._steps_to_act_and_close:
            limit = self._graph.recursion_limit
            raise Halt(Stop(StopReason.MAX_ITERATIONS, {"recursion_limit": limit}))

    def _prompt(self, request: ModelRequest[Any]) -> list[Any]:
        return with_notes(request.messages, self._notes) if self._notes else request.messages

    def _unreadable(self, reply: Reply) -> Stop | None:
        """The graph would end, with no answer, on a reply that has only unreadable calls."""
        message = latest_reply(self._planner.response.result)
        if reply.error is None or (message and message.tool_calls):
            return None
        self._run.add_step(None, StepStatus.UNUSABLE, error=str(reply.error))
        return Stop(StopReason.PARSE_ERROR, {"error": str(reply.error)})

    @staticmethod
    def _with_every_result(response: ModelResponse[Any], text: str) -> ModelResponse[Any]:
        """The response, with this text as the result of each call, so that none of them is made."""
        reply = latest_reply(response.result)
        missing = missing_results(reply, response.result, text) if reply else []
        return replace(response, result=[*response.result, *missing]) if missing else response

    def _close(self, stop: Stop) -> Flow[None]:
        self._tools.stop = self._tools.stop or stop
        if self._skipped_a_check:
            self._force(stop)
        else:
            self._lifetime.ending = yield from close_stopped_run(self._run, self._planner, stop)

    def _force(self, stop: Stop) -> None:
        self._run.begin_closing()
        self._lifetime.ending = Ending(stop, self._planner.forced(stop), AnswerSource.FORCED)

    def _answer(self, before: list[BaseMessage]) -> Flow[ModelResponse[Any]]:
        """The messages that end a stopped run. The last of them is an `AIMessage`."""
        run, lifetime = self._run, self._lifetime
        if lifetime.ending is None:
            self._force(self._tools.stop or _ANSWERED)
        assert lifetime.ending is not None
        made: list[BaseMessage] = []
        if lifetime.ending.source is AnswerSource.GENERATED:
            unfinished = run.options.words.say("unfinished")
            made = self._with_every_result(self._planner.response, unfinished).result
            self._planner.response = ModelResponse([])
        elif not lifetime.is_recorded:  # A fallback is given the record, so that cannot wait.
            if self._response_format and run.options.fallback is not None:
                schema = getattr(self._response_format, "schema", self._response_format)
                run.options = replace(run.options, answer_format=AnswerFormat(schema))
            yield from lifetime.record()
        ending = lifetime.ending
        if not (made and isinstance(made[-1], AIMessage)):
            text = answer_text(ending.finish.return_values)
            made = [*made, AIMessage(text, name=run.options.name)]
        return ModelResponse([*before, *made], ending.structured_response)

    def _ending_in(self, messages: list[BaseMessage]) -> Ending | None:
        """How the run ended if a `return_direct` tool or other middleware gave its answer."""
        run, last = self._run, messages[-1] if messages else None
        if self._tools.stop or last is None:
            return None
        finish = self._planner.finish(as_text(last))
        if isinstance(last, AIMessage) and not last.tool_calls:
            return Ending(self._why_it_ended(), finish, AnswerSource.FORCED)
        if last.type == "tool" and run.state.steps and not self._ended_by:
            succeeded = run.state.steps[-1].status is StepStatus.OK
            return Ending(_ANSWERED, finish, AnswerSource.TOOL) if succeeded else None
        return None

    def _why_it_ended(self) -> Stop:
        failed = self._run.error_reason == StopReason.MODEL_ERROR
        otherwise = StopReason.MODEL_ERROR if failed else StopReason.TOOL_ERROR
        return self._tools.stop or Stop(self._ended_by or otherwise)

    def _forced_update(self, state: State) -> Flow[dict[str, Any]]:
        """A forced answer, for a run that has to end outside the middleware's own model call."""
        messages, words = state["messages"], self._run.options.words
        self._tools.add_steps(messages)
        before: list[BaseMessage] = []
        if (reply := latest_reply(messages)) and reply.tool_calls:
            before += missing_results(
                reply, latest_results(messages).values(), words.say("unfinished")
            )
        elif reply and reply is messages[-1] and self._skipped_a_check and reply.id:
            before.append(RemoveMessage(reply.id))
        self._force(self._why_it_ended())
        response = yield from self._answer(before)
        if self._response_format is None:
            return {"messages": response.result}
        return {"messages": response.result, "structured_response": response.structured_response}

    def _guard_nodes(self, own_name: str) -> None:
        guards: dict[str, Any] = {"model": self._run_main_node, "tools": self._run_main_node}
        hooks: Counter[str] = Counter()
        for name in self._graph.node_names:
            owner, _, hook = name.rpartition(".")
            hooks[hook] += 1
            if owner and owner != own_name:
                guards[name] = self._run_hook
        self._graph.wrap_nodes(
            {name: partial(GuardedNode, guard, name) for name, guard in guards.items()}
        )
        # The way back to the model leads through the tools, or through hooks that may jump there.
        ends = hooks["after_model"] + hooks["after_agent"]
        self._steps_to_act_and_close = ends + hooks["before_model"] + 1 + ends

    def _run_main_node(self, call: Call, given: Any) -> Flow[Any]:
        """Meters middleware that stands before ours, and ends the run if a cap refuses its call."""
        try:
            with self._run.scope.entered(), self._run.connections:
                update = yield Do(call.function)
            self._lifetime.save_with_step()
            return update
        except Halt as halt:
            self._tools.stop = self._tools.stop or halt.stop
        if call.name == "tools":
            return {"messages": [self._tools.leave_unfinished(one) for one in given]}
        return (yield from self._forced_update(given))

    def _run_hook(self, call: Call, state: State) -> Flow[Any]:
        """Runs a `before_` or `after_` hook of other middleware within the run's limits."""
        run, lifetime = self._run, self._lifetime
        owner, _, hook = call.name.rpartition(".")
        late = run.scope.interruption() or (self._tools.stop if lifetime.is_recorded else None)
        try:
            # A late hook still runs, since it may redact or clean up, but it can call no model.
            yield from [Perform([call], _NO_MODEL_CALLS)] if late else run.perform([call])
        except Halt as halt:
            call.error = halt
        if call.abandoned or isinstance(call.error, Halt):
            stop = late or run.stop_behind(call) or Stop(StopReason.TIMEOUT)
            return (yield from self._skip_hook(owner, hook, stop, state))
        if isinstance(call.error, GraphInterrupt):
            lifetime.save()
        if call.error:
            raise call.error
        jump = call.value.get("jump_to") if isinstance(call.value, dict) else None
        if jump == "end":
            self._ended_by = owner
        elif jump and run.closing:
            return call.value | {"jump_to": None}
        return call.value

    def _skip_hook(self, owner: str, hook: str, stop: Stop, state: State) -> Flow[Any]:
        """The hook may be a guardrail, so what it did not check is neither sent nor given out."""
        lifetime = self._lifetime
        if owner == "SummarizationMiddleware" and "error" not in stop.details:
            return None  # The model's own call may still fit, without the summary.
        self._tools.stop = self._tools.stop or stop
        if lifetime.is_recorded:
            return None
        self._skipped_a_check, lifetime.ending = True, None
        return (yield from self.finish(state)) if hook == "after_agent" else None
