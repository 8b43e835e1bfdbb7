"""Plans by passing `create_agent`'s own request on to its model, under the run's guards."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputValidationError
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import BaseTool

from react_agent.execution.answer_format import AnswerFormat
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.closing import Closing
from react_agent.execution.judge import NoClosingAnswer
from react_agent.execution.planning.planner import Planner
from react_agent.execution.run import Run
from react_agent.execution.state import Reply, with_note
from react_agent.middleware.history import latest_reply, with_shorter_results
from react_agent.middleware.models import ModelGuard
from react_agent.parsing import ReActOutputParser
from react_agent.providers.failures import is_cut_off
from react_agent.providers.replies import is_truncated
from react_agent.runtime.effects import Call, Flow

Handler = Callable[[ModelRequest[Any]], Any]


class RequestPlanner(Planner):
    """`prepare` gives it the request for the next `plan` or `close`, which set `response`."""

    def __init__(self, run: Run, callbacks: RunCallbacks, question: str | None) -> None:
        super().__init__(run, callbacks, None, report_usage=True)
        self._question = question or ""
        self._guard = ModelGuard(callbacks, self._caller)
        self._request: ModelRequest[Any]
        self._handler: Handler
        self._earlier_calls = 0
        self._tools: Any = None
        self._response_format: Any = None
        self.response: ModelResponse[Any] = ModelResponse([])

    def prepare(self, request: ModelRequest[Any], handler: Handler, messages: list[Any]) -> None:
        self._request, self._handler = request.override(messages=messages), handler
        self.response = ModelResponse([])
        self._earlier_calls = self.run.scope.budget.spent.model_calls

    def brief_judge(self, request: ModelRequest[Any]) -> None:
        """Tell the judge of the tools and the format, which middleware may change at any step."""
        if request.tools != self._tools:
            self._tools = list(request.tools)
            tools = [tool for tool in request.tools if isinstance(tool, BaseTool)]
            self.run.brief_judge(parser=ReActOutputParser(tools=tools))
        if (wanted := request.response_format) is not self._response_format:
            self._response_format = wanted
            schema = wanted if isinstance(wanted, type) else getattr(wanted, "schema", wanted)
            self.run.brief_judge(answer_format=AnswerFormat(schema) if wanted else None)

    @property
    def has_failed(self) -> bool:
        """Whether the model gave no reply, and other middleware put an error in its place."""
        scope = self.run.scope
        return scope.meter.latest is None and scope.budget.spent.model_calls > self._earlier_calls

    def _plan(self) -> Flow[Reply]:
        judge, meter = self.run.judge, self.run.scope.meter
        try:
            message = yield from self._reply()
        except Exception as error:
            if not (is_truncated(meter.latest) or is_cut_off(error)):
                raise
            # The structured response could not be parsed because it was cut off.
            unusable = judge.parsed_reply("", OutputParserException(str(error)), meter.latest)
            return replace(unusable, truncated=True)
        structure = self.response.structured_response
        if meter.latest is None and not message.tool_calls and structure is None:
            return judge.answer(str(message.text), str(message.text))  # No model wrote this.
        return self._carry_out(self.run.judge.reply(message, meter.latest, structure), message)

    def close(self) -> Flow[Reply]:
        reply = yield from super().close()
        if self._closing and self._closing.notice:
            assert reply.finish is not None
            said = latest_reply(self.response.result) or AIMessage("")
            text = reply.finish.return_values["output"]
            self.response = ModelResponse([said.model_copy(update={"content": text})])
        return reply

    def _task(self) -> tuple[str, Collection[str]]:
        parser = self.run.judge.parser
        return self._question, parser.tool_index.names if parser else ()

    def _close(self, closing: Closing) -> Flow[Reply]:
        self._guard.is_hidden = closing.may_change_answer
        message = yield from self._reply()
        if self.has_failed:
            raise NoClosingAnswer(str(message.text))
        report, structure = self.run.scope.meter.latest, self.response.structured_response
        return self._carry_out(self.run.judge.closing_reply(message, report, structure), message)

    def _reply(self) -> Flow[AIMessage]:
        try:
            self.response = yield from self._ask(self._call)
        except StructuredOutputValidationError as error:
            if error.ai_message.tool_calls:  # The user's `ToolStrategy` asks for this error.
                raise
            self.response = ModelResponse([error.ai_message])
        self.brief_judge(self._guard.request)
        return latest_reply(self.response.result) or AIMessage("")

    def _carry_out(self, reply: Reply, message: AIMessage) -> Reply:
        """Make the response ask the graph for just what the judge has read in it."""
        result = self.response.result
        has_confidence = self.run.confidence_source == "stated" and not message.tool_calls
        if reply.actions and result[-1] is message:
            (read,) = vars(reply.actions[0])["message_log"]
            same = {"id", "name", "usage_metadata", "response_metadata"}
            result = [*result[:-1], read.model_copy(update={k: vars(message)[k] for k in same})]
        elif reply.finish and has_confidence and isinstance(message.content, str):
            message.content = reply.finish.return_values["output"]
        self.response = ModelResponse(result, reply.structured_response)
        return reply

    def _shorten_prompt(self, error: BaseException) -> bool:
        """Only the closing call is shortened. Otherwise that is the job of other middleware."""
        if not self.run.closing:
            return False
        if shorter := with_shorter_results(self._request.messages, self.run.judge.words):
            self._request = self._request.override(messages=shorter)
        return shorter is not None

    def _call(self) -> Call:
        run, request = self.run, self._request
        if run.confidence_source == "stated" and not request.response_format:
            text, system = run.judge.words.say("confidence"), request.system_message
            asking = SystemMessage(with_note(system.content, text) if system else text)
            request = request.override(system_message=asking)
        if self._closing:
            instruction = HumanMessage(self._closing.instruction(labelled=False))
            request = request.override(messages=[*request.messages, instruction])
        return Call("model", partial(self._handler, self._guard.pass_on(request)), run.is_async)
