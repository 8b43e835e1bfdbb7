"""Follows the turn that is under way: its calls, its tokens and what it is waiting for."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler

from react_agent.chat.conversation import OpenTurn
from react_agent.chat.transcript import StepView, as_printed, masked_call, step_views
from react_agent.chat.widget.printing import print_listener
from react_agent.execution.events import (
    ActionEvent,
    AnswerDeltaEvent,
    AnswerResetEvent,
    Event,
    ObservationEvent,
)
from react_agent.execution.text import RECORDED_CHARACTERS
from react_agent.prompts.wording import Wording
from react_agent.records import Action, Approval
from react_agent.redaction import redact
from react_agent.runtime.cancellation import CancelToken

_QUEUED, _ASKED, _ALLOWED, _RUNNING = "queued", "waiting for you", "allowed", "running"


@dataclass(eq=False, slots=True)
class _Call:
    """A call of the latest reply that has no outcome yet."""

    event: ActionEvent
    proposed: Any
    """The model's input. An approver's edit replaces it in the event."""
    is_first: bool
    status: str = _QUEUED


class LiveTurn(BaseCallbackHandler):
    """The turn's thread gives it events, and LangChain calls it from the threads of the calls."""

    run_inline = True

    def __init__(self, turn: OpenTurn, words: Wording, on_change: Callable[[], object]) -> None:
        self.turn, self._words, self._on_change = turn, words, on_change
        self.id = uuid4().hex
        self.cancel = CancelToken()
        self.started_at = time.monotonic()
        self.tokens = self.answer = ""
        """All that the model has written of its reply so far, and the answer's part of that."""
        earlier = step_views(turn.resumed, words) if turn.resumed else []
        self._steps = [step for step in earlier if step.status != "not run"]
        self._calls: list[_Call] = []
        self._running: dict[Any, _Call] = {}
        self._model_failed = False

    def follow(self, event: Event) -> None:
        if isinstance(event, AnswerDeltaEvent):
            self.answer += event.text
            self._keep_draft()
        elif isinstance(event, AnswerResetEvent):
            self.answer = ""
        elif isinstance(event, ActionEvent):
            self.tokens = self.turn.draft = ""
            self._calls.append(_Call(event, event.tool_input, is_first=not self._calls))
        elif isinstance(event, ObservationEvent):
            call = next((one for one in self._calls if one.event.action is event.action), None)
            printed = self.turn.printed.get(id(event.action), "")
            step = StepView.of(
                event.step, self._words, printed, with_thought=not call or call.is_first
            )
            self.tokens, self._calls = "", [one for one in self._calls if one is not call]
            self.turn.draft = ""
            self._steps.append(step)
        self._on_change()

    def steps(self) -> list[StepView]:
        return [*self._steps, *map(self._view_of, list(self._calls))]

    def waiting_for(self) -> str:
        if self.cancel.cancelled:
            return "Stopping"
        if tools := [call.event.tool for call in list(self._calls) if call.status == _RUNNING]:
            return f"Running {', '.join(dict.fromkeys(tools))}"
        if self._model_failed:
            return "The model call failed. Waiting to try again"
        return "The model is writing" if self.tokens else "Waiting for the model"

    def ask(
        self,
        request: Action,
        need_approval: Collection[str],
        decide: Callable[[tuple[int, int]], Approval],
    ) -> Approval:
        """`decide` gets the call's place among those of its reply that need approval."""
        calls = [call for call in self._calls if call.event.tool in need_approval]
        for number, call in enumerate(calls, 1):
            event = call.event
            is_same = (event.tool, event.call_id) == (request.tool, request.call_id)
            if is_same and call.status == _QUEUED:
                call.status = _ASKED
                approval = decide((number, len(calls)))
                call.status = _ALLOWED if approval.allowed else "refused"
                return approval
        return decide((1, 1))  # It is a call of a nested run.

    def on_llm_start(self, *args: Any, **kwargs: Any) -> None:
        self.tokens, self.turn.draft, self._model_failed = "", "", False
        self._on_change()

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self.on_llm_start()

    def on_llm_error(self, *args: Any, **kwargs: Any) -> None:
        self._model_failed = True
        self._on_change()

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        self.tokens += str(getattr(kwargs.get("chunk"), "text", token))
        self._keep_draft()
        self._on_change()

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        """This runs in the tool's own context, so the listener hears that tool alone."""
        waiting = (call for call in self._calls if call.status in (_QUEUED, _ALLOWED))
        named = [call for call in waiting if call.event.tool == serialized["name"]]
        if not named or print_listener.get():  # It is a call of a nested run.
            return
        given = kwargs.get("inputs")
        call = next((one for one in named if one.event.tool_input == given), named[0])
        call.status = _RUNNING
        self._running[kwargs["run_id"]] = call
        print_listener.set(partial(self._add_printed, id(call.event.action)))
        self._on_change()

    def on_tool_end(self, *args: Any, **kwargs: Any) -> None:
        if call := self._running.pop(kwargs["run_id"], None):
            call.status = "ended"
            print_listener.set(None)
            self._on_change()

    def on_tool_error(self, *args: Any, **kwargs: Any) -> None:
        self.on_tool_end(**kwargs)

    def _keep_draft(self) -> None:
        """The tokens from the answer's start on. Its deltas hold back what may be a call."""
        if not self.cancel.cancelled:
            self.turn.draft = self.tokens[max(self.tokens.find(self.answer), 0) :]

    def _add_printed(self, key: int, text: str) -> None:
        printed = self.turn.printed
        printed[key] = (printed.get(key, "") + text)[-RECORDED_CHARACTERS:]
        self._on_change()

    def _view_of(self, call: _Call) -> StepView:
        event = call.event
        return StepView(
            redact(event.thought) if call.is_first else "",
            masked_call(event.tool, event.tool_input),
            event.tool_input is not call.proposed,
            as_printed(self.turn.printed.get(id(event.action), "")),
            status=call.status,
            is_asked=call.status == _ASKED,
        )
