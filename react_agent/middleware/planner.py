"""Plans by passing `create_agent`'s own request on to its model, under the run's guards."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_classic.agents.output_parsers.tools import ToolAgentAction
from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolCall
from pydantic_core import to_json

from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.planning.planner import Planner
from react_agent.execution.run import Ending, Run
from react_agent.execution.state import Reply, with_note
from react_agent.middleware.history import latest_reply, with_shorter_results
from react_agent.middleware.models import ModelGuard, describe
from react_agent.parsing import split_confidence
from react_agent.providers.failures import is_cut_off, is_overflow
from react_agent.providers.messages import has_images
from react_agent.providers.model import Model
from react_agent.records import AnswerSource, Stop, StopReason
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt

Handler = Callable[[ModelRequest[Any]], Any]


class RequestPlanner(Planner):
    """`prepare` gives it the request for the next `plan` or `close`, which set `response`."""

    def __init__(self, run: Run, callbacks: RunCallbacks) -> None:
        super().__init__(run, callbacks, None, report_usage=True)
        self._request: ModelRequest[Any]
        self._handler: Handler
        self._messages: list[Any] = []
        self._earlier_calls = 0
        self._guard = ModelGuard(run, callbacks.meter, self._caller)
        self.response: ModelResponse[Any] = ModelResponse([])

    def prepare(self, request: ModelRequest[Any], handler: Handler, messages: list[Any]) -> None:
        self._request, self._handler, self._messages = request, handler, messages
        self.response = ModelResponse([])
        self._earlier_calls = self.run.scope.budget.spent.model_calls

    @property
    def has_failed(self) -> bool:
        """Whether the model gave no reply, and other middleware put an error in its place."""
        scope = self.run.scope
        return scope.meter.latest is None and scope.budget.spent.model_calls > self._earlier_calls

    def ending(self, stop: Stop, finish: AgentFinish, source: AnswerSource) -> Ending:
        return Ending(stop, finish, source, structured_response=self.response.structured_response)

    def _plan(self) -> Flow[Reply]:
        try:
            self.response = yield from self._ask(self._call)
        except Exception as error:
            if not (self.truncated or is_cut_off(error)):
                raise
            # The structured response could not be parsed because it was cut off.
            return Reply("", error=OutputParserException(str(error)), truncated=True)
        return self._read(self.response)

    def _close(self) -> Flow[AgentFinish | None]:
        instruction = HumanMessage(self.run.options.words.say("native_closing"))
        self._messages = [*self._messages, instruction]
        self.response = yield from self._ask(self._call)
        reply = self._read(self.response)
        if self._request.response_format and self.response.structured_response is None:
            return None
        has_text = reply.finish and reply.finish.return_values["output"].strip()
        return reply.finish if has_text and not self.has_failed else None

    def _shorten_prompt(self, error: BaseException) -> bool:
        """Only the closing call is shortened. Otherwise that is the job of other middleware."""
        reason = error.stop.reason if isinstance(error, Halt) else None
        too_long = reason in (StopReason.COST, StopReason.TOKENS) or is_overflow(error)
        if not (self.run.closing and too_long):
            return False
        shorter = with_shorter_results(self._messages, self.run.options.words)
        self._messages = shorter or self._messages
        return shorter is not None

    def _read(self, response: ModelResponse[Any]) -> Reply:
        message = latest_reply(response.result) or AIMessage("")
        reply = Reply(str(message.text), truncated=self.truncated)
        answer = reply.text
        if self.run.confidence_source == "stated":
            answer, reply.confidence = split_confidence(answer)
        if response.structured_response is not None:
            answer = to_json(response.structured_response, fallback=str).decode()
            reply.finish = self.finish(answer, reply.text)
        elif message.tool_calls:
            reply.actions = [_action(call) for call in message.tool_calls]
        elif message.invalid_tool_calls:
            reply.error = OutputParserException("The arguments of a tool call could not be read.")
        else:
            reply.finish = self.finish(answer, reply.text)
            if answer != reply.text and isinstance(message.content, str):
                message.content = answer
        return reply

    def _call(self) -> Call:
        run, request = self.run, self._request
        model = describe(request.model)
        run.connections, self._caller.model = model.connections, None
        if self._messages is not request.messages:
            request = request.override(messages=self._messages)
        if run.confidence_source == "stated" and not request.response_format:
            request = request.override(system_message=self._asking_for_confidence(request))
        if self._needs_guard(model):
            request = self._guard.request(request, model)
        else:  # Under a cap this reply would be limited, and advice on caps must allow for that.
            run.scope.meter.next_ceiling = run.options.output_ceiling
        return Call("model", partial(self._handler, request), run.is_async)

    def _asking_for_confidence(self, request: ModelRequest[Any]) -> SystemMessage:
        text, system = self.run.options.words.say("confidence"), request.system_message
        return SystemMessage(with_note(system.content, text) if system else text)

    def _needs_guard(self, model: Model) -> bool:
        """False if later middleware can be given the model itself, at no cost to the guards."""
        run, scope = self.run, self.run.scope
        if scope.budget.caps or scope.throttle or run.closing or has_images(self._messages):
            return True
        streams = self.callbacks.wants_tokens or model.parameters.get("stream")
        may_hang_the_loop = run.is_async and not model.is_async and scope.cancellation.bounded
        return bool(streams or may_hang_the_loop or run.confidence_source == "logprobs")


def _action(call: ToolCall) -> AgentAction:
    return ToolAgentAction(
        tool=call["name"],
        tool_input=call["args"],
        log="",
        message_log=[],
        tool_call_id=call["id"] or "",
    )
