"""Plans for `from_llm`: straight to the model and the parser, with no chain in between."""

from functools import partial
from typing import Any

from langchain_core.agents import AgentFinish
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage

from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.planning.agent import END_OF_TURN, ReActAgent
from react_agent.execution.planning.planner import Planner, Trim
from react_agent.execution.planning.transcript import Transcript
from react_agent.execution.run import Run
from react_agent.execution.state import Reply
from react_agent.parsing import closing_answer, split_confidence
from react_agent.providers.failures import is_overflow
from react_agent.providers.guarded import GuardedModel
from react_agent.records import StopReason
from react_agent.runtime.effects import Call, Flow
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
    ) -> None:
        # A chat model ends its own turn, so it needs no stop word.
        extra: dict[str, Any] = {} if agent.model.is_chat else {"stop": [END_OF_TURN]}
        super().__init__(run, callbacks, agent.model, report_usage=True, **extra)
        self._agent, self._inputs, self._trim = agent, inputs, trim
        self.language = agent.parser.language
        self._states_confidence = run.confidence_source == "stated"
        self._transcript = self._new_transcript()
        self._entries_seen = 0

    def _plan(self) -> Flow[Reply]:
        self._update_transcript()
        message = yield from self._ask(self._call)
        reply = Reply(self._agent.text_of(message), truncated=self.truncated)
        self._transcript.latest_reply = message if isinstance(message, AIMessage) else None
        text = reply.text
        if self._states_confidence:
            text, reply.confidence = split_confidence(text)
        try:
            decided = self._agent.decide(message, text)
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

    def _close(self) -> Flow[AgentFinish | None]:
        key = "native_closing" if self._agent.prompt.native else "closing"
        self._update_transcript()
        message = yield from self._ask(partial(self._call, self.run.options.words.say(key)))
        if getattr(message, "tool_calls", None) or getattr(message, "invalid_tool_calls", None):
            return None
        text = self._agent.text_of(message)
        answer = closing_answer(split_confidence(text)[0] if self._states_confidence else text)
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
            self._entries_seen = len(state.entries)

    def _new_transcript(self) -> Transcript:
        extra = self.run.options.words.say("confidence") if self._states_confidence else None
        return self._agent.transcript(self._inputs, extra)

    def _call(self, closing: str | None = None) -> Call:
        callbacks, model = self.callbacks, self.guarded
        is_async = self.run.is_async and model.model.is_async
        sent = self._agent.model_input(self._transcript.messages(closing))
        function: Any
        if model.is_bare and not callbacks.wants_tokens:
            function = model.agenerate if is_async else model.generate
            manager = callbacks.child(is_async=is_async, metered=False)
            return Call("model", partial(function, sent, manager), is_async)
        if callbacks.wants_tokens:
            function = model.ainvoke_streaming if is_async else model.invoke_streaming
        else:
            function = model.ainvoke if is_async else model.invoke
        config = callbacks.config(is_async=is_async)
        return Call("model", partial(function, sent, config), is_async)
