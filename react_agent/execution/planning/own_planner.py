"""Plans for `from_llm`: straight to the model and the parser, with no chain in between."""

from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.agents import AgentFinish
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage

from react_agent.execution.answer_format import TypedAnswer
from react_agent.execution.answer_stream import AnswerStream
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.planning.agent import END_OF_TURN, ReActAgent
from react_agent.execution.planning.folding import History
from react_agent.execution.planning.planner import Planner, Trim
from react_agent.execution.planning.replies import Decision
from react_agent.execution.planning.summarizer import Summarizer
from react_agent.execution.planning.transcript import Transcript
from react_agent.execution.run import Ending, Run
from react_agent.execution.state import Reply
from react_agent.parsing import closing_answer, split_confidence
from react_agent.providers.failures import is_overflow
from react_agent.providers.guarded import GuardedModel
from react_agent.records import AnswerSource, Stop, StopReason
from react_agent.runtime.effects import Call, Flow
from react_agent.schemas import InvalidValue
from react_agent.termination.halt import Halt


class OwnPlanner(Planner):
    guarded: GuardedModel

    def __init__(
        self,
        run: Run,
        callbacks: RunCallbacks,
        agent: ReActAgent,
        inputs: dict[str, Any],
        trim: Trim | None,
        history: History | None,
    ) -> None:
        # A chat model ends its own turn, so it needs no stop word.
        extra: dict[str, Any] = {} if agent.model.is_chat else {"stop": [END_OF_TURN]}
        super().__init__(run, callbacks, agent.model, report_usage=True, **extra)
        self._agent, self._inputs, self._trim = agent, inputs, trim
        self.language = agent.parser.language
        self._words, self._format = run.options.words, agent.answer_format
        self._states_confidence = run.confidence_source == "stated"
        self._structured_response: Any = None
        self._stream: AnswerStream | None = None
        self._summarizer: Summarizer | None = None
        if agent.summarizer and not trim:
            window = agent.summarizer.window or agent.window
            self._summarizer = Summarizer(run, callbacks, agent.summarizer, window)
        if self._format and agent.prompt.native:
            self.guarded.request_schema(self._format.name, self._format.json_schema)
        self._history = history
        self._transcript = self._new_transcript()
        self._entries_seen = 0

    def stream_answers_to(self, stream: AnswerStream) -> None:
        # A typed answer is rewritten once it has been checked, so it is sent whole.
        if self._agent.model.is_chat and not self._format:
            self._stream, stream.labelled = stream, not self._agent.prompt.native
            self._caller.perform = partial(self.run.perform, outbox=stream.outbox)

    def finish_directly(self, value: Any) -> AgentFinish | None:
        """A result that does not match the format stays an observation for the model."""
        if not self._format:
            return self.finish(value)
        with suppress(InvalidValue):
            is_text = isinstance(value, str)
            return self._typed(
                self._format.parse(value) if is_text else self._format.convert(value)
            )
        return None

    def ending(self, stop: Stop, finish: AgentFinish, source: AnswerSource) -> Ending:
        return Ending(stop, finish, source, structured_response=self._structured_response)

    def plan(self) -> Flow[Reply]:
        self._update_transcript()
        if self._summarizer:
            yield from self._summarizer.update(self._transcript)
        reply = yield from super().plan()
        if self._stream and reply.finish is None:
            yield from self._stream.withdraw()
        return reply

    def _plan(self) -> Flow[Reply]:
        message = yield from self._ask(self._call)
        reply = Reply(self._agent.text_of(message), truncated=self.truncated)
        self._transcript.latest_reply = message if isinstance(message, AIMessage) else None
        text = reply.text
        if self._states_confidence:
            text, reply.confidence = split_confidence(text)
        try:
            decided = self._decide(message, text)
        except OutputParserException as error:
            reply.error = error
            return reply
        if isinstance(decided, AgentFinish):
            reply.finish = decided
            return reply
        reply.actions = decided
        if not self._agent.prompt.native:
            action = decided[0]
            # A model that rambled on past a complete action lost nothing of it to the limit.
            if reply.truncated and action.log in text:
                reply.truncated = text.rstrip().endswith(action.log)
            if reply.confidence is not None:  # Its earlier turns are the form that it keeps to.
                action.log = f"Confidence: {reply.confidence:g}\n{action.log}"
        return reply

    def _decide(self, message: AIMessage | str, text: str) -> Decision:
        """What the reply asks for, with any answer checked against the format."""
        if not self._format:
            return self._agent.decide(message, text)
        try:
            decided = self._agent.decide(message, text)
        except OutputParserException:
            with suppress(InvalidValue):  # Bare JSON that fits needs no `Final Answer:` label.
                if not _calls_tools(message) and text.lstrip().startswith(("{", "[", "```")):
                    return self._typed(self._format.parse(text), text)
            raise
        if not isinstance(decided, AgentFinish):
            return decided
        try:
            return self._typed(self._format.parse(decided.return_values["output"]), text)
        except InvalidValue as error:
            note = self._words.say("wrong_format", error=f"{error}.")
            raise OutputParserException(note, note, text, send_to_llm=True) from None

    def _typed(self, answer: TypedAnswer, log: str = "") -> AgentFinish:
        self._structured_response = answer.value
        return self.finish(answer.json, log)

    def _close(self) -> Flow[AgentFinish | None]:
        instruction = self._words.say("native_closing" if self._agent.prompt.native else "closing")
        if self._format:
            instruction += f"\n{self._words.say('answer_format', schema=self._format.text)}"
            self.guarded.request_schema(self._format.name, self._format.json_schema)
        self._update_transcript()
        message = yield from self._ask(partial(self._call, instruction))
        if _calls_tools(message):
            return None
        text = self._agent.text_of(message)
        body = split_confidence(text)[0] if self._states_confidence else text
        answer = closing_answer(body)
        if self._format:  # If this raises `InvalidValue`, that is recorded as the closing error.
            return self._typed(self._format.parse(answer or body), text)
        return self.finish(answer, text) if answer else None

    def _shorten_prompt(self, error: BaseException) -> bool:
        if isinstance(error, Halt):
            too_costly = error.stop.reason in (StopReason.COST, StopReason.TOKENS)
            return self.run.closing and too_costly and self._transcript.shorten_latest()
        return is_overflow(error) and (self._transcript.fold() or self._transcript.shorten_latest())

    def _update_transcript(self) -> None:
        state = self.run.state
        if self._trim:  # The steps then do not only grow, so the transcript starts again.
            self._transcript = self._new_transcript()
            self._transcript.extend(self._trim(state.shown_steps()))
        else:
            self._transcript.extend(state.shown_steps(self._entries_seen))
            if not self._entries_seen:  # The run may go on from an earlier one's summaries.
                for summary in state.summaries().values():
                    self._transcript.set_summary(summary)
            self._entries_seen = len(state.entries)

    def _new_transcript(self) -> Transcript:
        extras = [self._words.say("confidence")] if self._states_confidence else []
        if self._format:
            extras.append(self._words.say("answer_format", schema=self._format.text))
        return self._agent.transcript(self._inputs, "\n\n".join(extras), self._history)

    def _call(self, closing: str | None = None) -> Call:
        callbacks, model = self.callbacks, self.guarded
        is_async = self.run.is_async and model.model.is_async
        sent = self._agent.model_input(self._transcript.messages(closing))
        function: Any
        wants_tokens = callbacks.wants_tokens or self._stream is not None
        if callbacks.is_silent and not wants_tokens and model.allows_direct_calls:
            function = model.acall_directly if is_async else model.call_directly
            parent = callbacks.child(is_async=is_async)
            return Call("model", partial(function, sent, parent), is_async)
        if wants_tokens:
            function = model.ainvoke_streaming if is_async else model.invoke_streaming
        else:
            function = model.ainvoke if is_async else model.invoke
        config = callbacks.config(is_async=is_async)
        if self._stream:
            listeners = config["callbacks"] = callbacks.child(is_async=is_async).copy()
            listeners.add_handler(self._stream)
        return Call("model", partial(function, sent, config), is_async)


def _calls_tools(message: AIMessage | str) -> bool:
    return isinstance(message, AIMessage) and bool(message.tool_calls or message.invalid_tool_calls)
