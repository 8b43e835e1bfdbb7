"""One run of a `create_agent` graph. The graph has the loop, and calls in here at each step."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt

from react_agent.execution.judge import feedback
from react_agent.execution.loop import answered_by_model, close_stopped_run
from react_agent.execution.run import Ending
from react_agent.execution.state import Advice, unusable_action
from react_agent.execution.text import as_text
from react_agent.middleware.graph_state import JOURNAL, STEPS_LEFT, SUSPENDED
from react_agent.middleware.history import latest_results, missing_results, with_notes
from react_agent.middleware.lifetime import RunLifetime
from react_agent.middleware.planner import Handler, RequestPlanner
from react_agent.records import AnswerSource, Stop, StopReason
from react_agent.runtime.effects import Flow
from react_agent.termination.halt import Halt

State = Mapping[str, Any]

_ANSWERED = Stop(StopReason.FINAL_ANSWER)


class AgentRun:
    """Asks the conditions between the graph's steps, and writes the messages that end the run."""

    def __init__(self, lifetime: RunLifetime) -> None:
        self.lifetime = lifetime
        self._run, self._tools = lifetime.run, lifetime.tools
        self._planner = RequestPlanner(self._run, lifetime.callbacks, lifetime.question)
        self._unfinished = self._run.judge.words.say("unfinished")
        self._notes = self._tools.advice()
        self._is_unchecked = False
        self.ended_by: str | None = None
        """The other middleware that sent the graph to its end, if one did."""

        # The way back to the model leads through the tools, or through hooks that may jump there.
        hooks = Counter(name.rpartition(".")[2] for name in lifetime.graph.hooks)
        to_the_end = hooks["after_model"] + hooks["after_agent"]
        to_close = hooks["before_model"] + 1 + to_the_end
        self._steps_to_act_and_close = to_the_end + to_close
        lifetime.graph.allow_steps(hooks["before_agent"] - 1 + to_close)

    def call_model(self, request: ModelRequest[Any], handler: Handler) -> Flow[ModelResponse[Any]]:
        """The model's reply. If the run has to stop, the response ends with its answer."""
        run, lifetime = self._run, self.lifetime
        self._planner.brief_judge(request)
        kept: list[BaseMessage] = []
        if not run.closing:  # Other middleware may ask again after the run has stopped.
            lifetime.ending = None
            run.blame("error")
            try:
                response = yield from self._plan(request, handler, kept)
                if lifetime.journal:
                    lifetime.journal.save()
                return response
            except Halt as halt:
                stop = self._tools.stop_for(halt.stop)
            if self._is_unchecked:
                self._force(stop)
            else:
                self._planner.prepare(request, handler, [*self._prompt(request), *kept])
                lifetime.ending = yield from close_stopped_run(run, self._planner, stop)
        return (yield from self._answer(kept))

    def call_tool(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Flow[Any]:
        self.lifetime.meter(request.runtime.config.get("callbacks"))
        try:
            return (yield from self._tools.call(request, handler))
        except GraphInterrupt:
            self.lifetime.save()
            raise

    def finish(self, state: State) -> Flow[dict[str, Any]]:
        """The graph's last update: the stop reason, and an answer if the run still lacks one."""
        lifetime, messages = self.lifetime, state["messages"]
        update: dict[str, Any] = dict.fromkeys(filter(state.get, (SUSPENDED, JOURNAL)))
        self._tools.add_steps(messages)
        lifetime.ending = lifetime.ending or self._ending_in(messages)
        if lifetime.ending is None:
            update |= yield from self.forced_update(state)
        assert lifetime.ending is not None
        lifetime.has_finished = True
        if lifetime.journal and not lifetime.is_recorded and self._is_in_last_node():
            yield from lifetime.record()  # After the last checkpoint, no resume would do it.
        return update | {"stop_reason": str(lifetime.ending.stop.reason), "record_id": lifetime.id}

    def stop_unchecked(self, stop: Stop) -> None:
        """Stop a run that has missed a check. It calls no model again, and its answer is forced."""
        self._tools.stop_for(stop)
        if not self.lifetime.is_recorded:
            self._is_unchecked, self.lifetime.ending = True, None

    def forced_update(self, state: State) -> Flow[dict[str, Any]]:
        """A forced answer, for a run that has to end outside the middleware's own model call."""
        messages = state["messages"]
        self._tools.add_steps(messages)
        before: list[BaseMessage] = [*missing_results(messages, self._unfinished)]
        if self._is_unchecked and messages and _is_answer(messages[-1]):
            before.append(RemoveMessage(messages[-1].id))
        if not self.lifetime.is_recorded:
            self._force(self._stop_from_outside() or Stop(StopReason.TOOL_ERROR))
        response = yield from self._answer(before)
        if self._run.judge.answer_format is None and "structured_response" not in state:
            return {"messages": response.result}
        return {"messages": response.result, "structured_response": response.structured_response}

    def _is_in_last_node(self) -> bool:
        """`after_agent` hooks run in the reverse of their order."""
        hooks = (name for name in self.lifetime.graph.hooks if name.endswith(".after_agent"))
        return bool(next(hooks) == get_config()["metadata"]["langgraph_node"])

    def _check_before_planning(self, state: State) -> None:
        run, tools = self._run, self._tools
        tools.add_steps(state["messages"])
        if stop := tools.stop or (run.check_observations() if run.state.steps else None):
            raise Halt(stop)
        if isinstance(run.state.latest, Advice):
            self._notes = tools.advice()
        run.check_limits()
        if state.get(STEPS_LEFT, math.inf) <= self._steps_to_act_and_close:
            limit = get_config()["recursion_limit"]
            raise Halt(Stop(StopReason.MAX_ITERATIONS, {"recursion_limit": limit}))

    def _prompt(self, request: ModelRequest[Any]) -> list[Any]:
        return with_notes(request.messages, self._notes) if self._notes else request.messages

    def _plan(
        self, request: ModelRequest[Any], handler: Handler, kept: list[BaseMessage]
    ) -> Flow[ModelResponse[Any]]:
        """Ask until a reply is usable. On a `Halt`, what the history keeps of it is `kept`.

        The graph would end on an unusable reply, so those never reach it.
        """
        run, planner = self._run, self._planner
        sent_back: list[BaseMessage] = []
        while True:
            self._check_before_planning(request.state)
            planner.prepare(request, handler, [*self._prompt(request), *sent_back])
            reply = yield from planner.plan()
            stop = run.add_reply(reply)
            if reply.finish is not None:
                if planner.has_failed:
                    failed = Stop(StopReason.MODEL_ERROR, {"error": reply.text})
                    self.lifetime.ending = Ending(failed, reply, AnswerSource.FORCED)
                    return self._response_without_calls()
                self.lifetime.ending = answered_by_model(run, planner, reply, stop)
                if run.closing:  # The answer is withheld.
                    return (yield from self._answer([]))
                return self._response_without_calls()
            if stop:
                if reply.actions and not reply.truncated:
                    kept += self._response_without_calls().result
                raise Halt(stop)
            if reply.error is None:
                # `create_agent` has already answered any call for a structure that it rejects.
                names = run.judge.parser.tool_index.names if run.judge.parser else ()
                answered = latest_results(planner.response.result).items()
                self._tools.unknown.update(key for key, one in answered if one.name not in names)
                return planner.response
            note = feedback(reply.error, run.settings.handle_parsing_errors)
            run.add_step(unusable_action(note, reply.text), run.judge.unusable(note))
            sent_back += [AIMessage(reply.text)] if reply.text.strip() else []
            sent_back.append(HumanMessage(note))

    def _response_without_calls(self) -> ModelResponse[Any]:
        """The latest response, with a result for each call, so that none is made."""
        response = self._planner.response
        missing = missing_results(response.result, self._unfinished)
        return replace(response, result=[*response.result, *missing]) if missing else response

    def _force(self, stop: Stop) -> None:
        self._run.begin_closing()
        self.lifetime.ending = Ending(stop, self._planner.forced(stop), AnswerSource.FORCED)

    def _answer(self, before: list[BaseMessage]) -> Flow[ModelResponse[Any]]:
        """The messages that end a stopped run. The last of them is an `AIMessage`."""
        run, lifetime = self._run, self.lifetime
        if lifetime.ending is None:
            self._force(self._tools.stop or _ANSWERED)
        assert lifetime.ending is not None
        made: list[BaseMessage] = []
        if lifetime.ending.source is AnswerSource.GENERATED:
            made = self._response_without_calls().result
            self._planner.response = ModelResponse([])
        elif not lifetime.is_recorded:  # A fallback is given the record, so that cannot wait.
            yield from lifetime.record()
        ending = lifetime.ending
        if not (made and isinstance(made[-1], AIMessage)):
            made = [*made, AIMessage(ending.output, name=run.settings.name)]
        return ModelResponse([*before, *made], ending.answer.structured_response)

    def _ending_in(self, messages: list[BaseMessage]) -> Ending | None:
        """How the run ended if a `return_direct` tool or other middleware gave its answer."""
        if self._tools.stop or not messages:
            return None
        last, stop = messages[-1], self._stop_from_outside()
        answer = self._run.judge.answer(as_text(last))
        if _is_answer(last):
            source = AnswerSource.FORCED if stop else AnswerSource.MODEL
            return Ending(stop or _ANSWERED, answer, source)
        if last.type == "tool" and not stop and getattr(last, "status", None) != "error":
            return Ending(_ANSWERED, answer, AnswerSource.TOOL)
        return None

    def _stop_from_outside(self) -> Stop | None:
        """Why the graph is ending, if the model has neither answered nor been asked to close."""
        has_failed = self._run.error_reason == StopReason.MODEL_ERROR
        reason = StopReason.MODEL_ERROR if has_failed else self.ended_by
        return self._tools.stop or (Stop(reason) if reason else None)


def _is_answer(message: BaseMessage | None) -> bool:
    return isinstance(message, AIMessage) and not message.tool_calls
