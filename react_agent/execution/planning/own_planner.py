"""Plans for `from_llm`: straight to the model and the parser, with no chain in between."""

from collections.abc import Collection
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage

from react_agent.execution.answer_stream import AnswerStream
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.closing import Closing
from react_agent.execution.planning.agent import END_OF_TURN, ReActAgent, one_turn
from react_agent.execution.planning.folding import History
from react_agent.execution.planning.planner import Planner, Trim
from react_agent.execution.planning.summarizer import Summarizer
from react_agent.execution.planning.transcript import Transcript
from react_agent.execution.run import Run
from react_agent.execution.state import Reply
from react_agent.execution.text import as_text
from react_agent.prompts.grammar import ANSWER_GRAMMAR, STEP_GRAMMAR
from react_agent.providers.failures import is_overflow
from react_agent.providers.guarded import GuardedModel
from react_agent.runtime.effects import Call, Flow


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
        stream: AnswerStream | None,
    ) -> None:
        # A chat model ends its own turn, so it needs no stop word.
        extra: dict[str, Any] = {} if agent.model.is_chat else {"stop": [END_OF_TURN]}
        super().__init__(run, callbacks, agent.model, report_usage=True, **extra)
        self._agent, self._inputs, self._trim = agent, inputs, trim
        self._words, self._format = run.judge.words, agent.answer_format
        self._summarizer: Summarizer | None = None
        if agent.summarizer and not trim:
            window = agent.summarizer.window or agent.window
            self._summarizer = Summarizer(run, callbacks, agent.summarizer, window)
        if self._format and agent.prompt.native:
            self.guarded.request_schema(self._format.name, self._format.json_schema)
        # The user's own prompt may ask for another form than the grammars allow.
        self._has_grammar = not agent.prompt.native and agent.prompt.template is None
        if self._has_grammar:
            self.guarded.request_grammar(STEP_GRAMMAR)
        # A typed answer is rewritten once it has been checked, so it is sent whole.
        self._stream = stream if agent.model.is_chat and not self._format else None
        if self._stream:
            self._stream.labelled = not agent.prompt.native
            self._caller.outbox = self._stream.outbox
        self._history = history
        self._transcript = self._new_transcript()
        self._entries_seen = 0

    def plan(self) -> Flow[Reply]:
        self._update_transcript()
        if self._summarizer:
            yield from self._summarizer.update(self._transcript)
        reply = yield from super().plan()
        if self._stream and reply.finish is None:
            yield from self._stream.withdraw()
        return reply

    def _plan(self) -> Flow[Reply]:
        message = one_turn((yield from self._ask(self._call)))
        self._transcript.latest_reply = message if isinstance(message, AIMessage) else None
        return self.run.judge.reply(message, self.run.scope.meter.latest)

    def _close(self, closing: Closing) -> Flow[Reply]:
        if self._format:
            self.guarded.request_schema(self._format.name, self._format.json_schema)
        elif self._has_grammar:
            self.guarded.request_grammar(ANSWER_GRAMMAR)
        if closing.may_change_answer:
            self._stream = None
        self._update_transcript()
        message = one_turn((yield from self._ask(partial(self._call, closing))))
        return self.run.judge.closing_reply(message, self.run.scope.meter.latest)

    def _task(self) -> tuple[str, Collection[str]]:
        return as_text(self._inputs.get("input", "")), self._agent.parser.tool_index.names

    def _shorten_prompt(self, error: BaseException) -> bool:
        is_folded = is_overflow(error) and self._transcript.fold()
        return is_folded or self._transcript.shorten_latest()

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
        is_asked = self.run.confidence_source == "stated"
        extras = [self._words.say("confidence")] if is_asked else []
        if self._format:
            extras.append(self._words.say("answer_format", schema=self._format.text))
        return self._agent.transcript(self._inputs, "\n\n".join(extras), self._history)

    def _call(self, closing: Closing | None = None) -> Call:
        callbacks, model = self.callbacks, self.guarded
        is_async = self.run.is_async and model.model.is_async
        instruction = closing.instruction(labelled=not self._agent.prompt.native) if closing else ""
        if closing and self._format:
            instruction += f"\n{self._words.say('answer_format', schema=self._format.text)}"
        sent = self._agent.model_input(self._transcript.messages(instruction))
        function: Any
        if callbacks.wants_tokens or self._stream:
            function = model.ainvoke_streaming if is_async else model.invoke_streaming
        else:
            function = model.ainvoke if is_async else model.invoke
        config = callbacks.config(is_async=is_async)
        if self._stream:
            listeners = config["callbacks"] = callbacks.child(is_async=is_async).copy()
            listeners.add_handler(self._stream)
        return Call("model", partial(function, sent, config), is_async)
