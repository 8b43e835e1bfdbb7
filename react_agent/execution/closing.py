"""What a stopped run tells the model in its closing call, and what it then tells the user.

A model that is told to wrap up tends to report the work as done. So the run's own steps, and not
the model, have the last word on which calls were made.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from react_agent.execution.judge import Judge, NoClosingAnswer
from react_agent.execution.state import Reply
from react_agent.execution.text import answer_text, as_text
from react_agent.parsing.claims import reports_action, reports_use_of
from react_agent.prompts.wording import LANGUAGES, Wording, brief, wording
from react_agent.records import Step, StepStatus, Stop

_LONGEST_REQUEST = 400
_MOST_LISTED = 8


class Fate(StrEnum):
    """What became of a tool call. Each value names its texts in the wording."""

    RAN = "ran"
    FAILED = "failed"
    REFUSED = "refused"
    NEVER_RAN = "never_ran"
    UNKNOWN = "unknown"


class _Call(NamedTuple):
    tool: str
    input: str
    fate: Fate
    step: Step


class Closing:
    """The account of a stopped run. `request` is what the user asked, and `tools` are all names."""

    def __init__(
        self, judge: Judge, steps: Sequence[Step], request: str, tools: Collection[str]
    ) -> None:
        self._judge, self._words, self._request = judge, judge.words, request
        self._calls = [
            _Call(action.tool, as_text(action.tool_input), _fate(step, judge.words), step)
            for step in steps
            if (action := step.action)
        ]
        self._ran = [call for call in self._calls if call.fate is Fate.RAN]
        self._undone = _left_undone(self._calls)
        self._used = {call.tool for call in self._ran}
        self._unused = [tool for tool in tools if tool not in self._used]
        self.notice = self._notice()
        """Our own sentences on what was not done, or may not have been. It may be empty."""
        self.is_short = False

    @property
    def may_change_answer(self) -> bool:
        """Whether `checked` may add to the reply or refuse it, so that it must not be streamed."""
        return bool(self.notice or self._unused)

    def instruction(self, *, labelled: bool) -> str:
        """The closing call's last message. A `labelled` answer follows `Final Answer:`."""
        words = self._words
        parts = [] if self.is_short else self._account()
        parts.append(words.say("closing" if labelled else "native_closing"))
        return "\n".join(parts)

    def shorten(self) -> bool:
        """Leave the account out of the instruction. False if it is out already."""
        was_short, self.is_short = self.is_short, True
        return not was_short

    def require_room_for_notice(self) -> None:
        """Raise `NoClosingAnswer` if the answer is typed, and so could not hold the notice."""
        if self.notice and self._judge.answer_format:
            raise NoClosingAnswer(f"A typed answer could not say this: {self.notice}")

    def checked(self, reply: Reply) -> Reply:
        """The model's answer with our notice. Raises `NoClosingAnswer` if it seems to be false."""
        assert reply.finish is not None
        values = reply.finish.return_values
        text = answer_text(values)
        results = "\n".join(call.step.observation or "" for call in self._ran)
        if (self.notice and reports_action(text)) or reports_use_of(
            text, self._unused, self._used, results
        ):
            raise NoClosingAnswer("The reply reported an action that no tool call carried out.")
        if not self.notice:
            return reply
        key = self._judge.output_key
        if not isinstance(values.get(key), str | list):  # An agent's own parser made a structure.
            raise NoClosingAnswer(f"A typed answer could not say this: {self.notice}")
        noted = values | {key: f"{as_text(values[key])}\n\n{self.notice}"}
        return replace(reply, finish=reply.finish.model_copy(update={"return_values": noted}))

    def forced(self, stop: Stop) -> Reply:
        """The answer that needs no call: why the run stopped, and the last thing it learned."""
        lines = [self._words.say("stopped", reason=stop.reason), self.notice]
        seen = self._ran or [call for call in self._calls if call.step.observation is not None]
        if seen:
            lines.append(self._words.say("last_observation", observation=seen[-1].step.observation))
        text = "\n".join(filter(None, lines))
        return self._judge.answer(text, text)

    def _account(self) -> list[str]:
        words = self._words
        parts = [words.say("closing_request", request=words.cut(self._request, _LONGEST_REQUEST))]
        # The latest lines are the ones that are kept, so the calls that matter most go last.
        undone = {id(call) for call in self._undone}
        calls = sorted(self._calls, key=lambda call: id(call) in undone)
        lines = [
            words.say(f"call_{call.fate}", call=brief(f"{call.tool}({call.input})"))
            for call in calls
        ]
        if lines:
            parts.append(words.summary("closing_calls", [*dict.fromkeys(lines)], _MOST_LISTED))
        called = {call.tool for call in self._calls}
        if uncalled := [tool for tool in self._unused if tool not in called]:
            parts.append(words.say("closing_uncalled", tools=_names(uncalled)))
        return parts

    def _notice(self) -> str:
        words = self._words
        if self._unused and not self._calls:
            return words.say("notice", facts=words.say("notice_no_calls"))
        by_fate = groupby(sorted(self._undone, key=lambda call: call.fate), lambda call: call.fate)
        facts = [
            words.say(f"notice_{fate}", tools=_names(call.tool for call in calls))
            for fate, calls in by_fate
        ]
        return words.say("notice", facts=" ".join(facts)) if facts else ""


def without_notice(answer: str) -> str:
    """The model's own part of a stopped run's answer. Any other answer is left as it is."""
    said, _, last = answer.rpartition("\n\n")
    openings = (
        words.say("notice", facts=text.partition("{")[0])
        for words in map(wording, LANGUAGES)
        for name, text in words.texts.items()
        if name.startswith("notice_")
    )
    return said if said and last.startswith(tuple(openings)) else answer


def _fate(step: Step, words: Wording) -> Fate:
    if step.status is StepStatus.OK:
        return Fate.RAN
    if words.say("outcome_unknown") in f"{step.note} {step.observation}":
        return Fate.UNKNOWN
    known = {StepStatus.FAILED: Fate.FAILED, StepStatus.REFUSED: Fate.REFUSED}
    return known.get(step.status, Fate.NEVER_RAN)


def _left_undone(calls: Sequence[_Call]) -> list[_Call]:
    """The calls that did not run well, less those that the run made up for.

    The same call may have run at another time, and a later reply may have corrected a mistake.
    """
    ran = [call for call in calls if call.fate is Fate.RAN]
    same = {(call.tool, call.input) for call in ran}
    latest = {call.tool: call.step.iteration for call in ran}
    last = max(latest.values(), default=0)

    def is_made_up_for(call: _Call) -> bool:
        if call.step.status is StepStatus.UNUSABLE:  # It named no tool that exists.
            return call.step.iteration < last
        is_corrected = call.fate is Fate.FAILED and call.step.iteration < latest.get(call.tool, 0)
        return is_corrected or (call.tool, call.input) in same

    return [call for call in calls if not is_made_up_for(call)]


def _names(tools: Iterable[str]) -> str:
    names = [brief(tool) for tool in dict.fromkeys(tools)]
    return ", ".join(names[:_MOST_LISTED] + ["..."] * (len(names) > _MOST_LISTED))
