"""Pick the step that a reply takes: its first complete action, or else its answer."""

import re
from typing import NamedTuple

from react_agent.parsing.blobs import MAX_BLOB_SECTIONS, Blob, find_blob
from react_agent.parsing.faults import Fault, UnusableReplyError
from react_agent.parsing.inputs import (
    ToolInput,
    as_text,
    bracketed,
    from_value,
    read_call,
    read_input,
    says_nothing,
)
from react_agent.parsing.labels import Kind
from react_agent.parsing.sections import Section, split_sections
from react_agent.parsing.signatures import Signature, Toolbox

_NO_ACTION = re.compile(
    r"(?:none|n/?a|null|nothing|no[ _](?:further |more )?(?:action|tool)s?|not needed)(?![\w-])"
    r"|(?:无|没有|无需.*|不需要.*|-*+)$",
    re.I,
)
_FINISH = re.compile(r"finish|final[ _]?answer|最终答案|最终回答|完成|结束", re.I)
_BARE_FINISH = re.compile(r"^[ \t]*+finish(?=\[)", re.I | re.M)
_CALL = re.compile(r"[`*]*+(?P<name>\w[\w.\\ -]*+)[`*]*+(?=[(\[（])")
_NAME_LINE = re.compile(r"\s*+(?:```\w*+\n\s*+)?")
_INLINE_INPUT = re.compile(r"(?:[ ,;，](?:action[ _])?|\n)(?:input|输入|参数)[ \t]*+[:：]", re.I)
_WORD = re.compile(r"\w(?:[\w.-]*\w)?")
_ONE_WORD = re.compile(r"[\w.-]*+", re.ASCII)

# Most replies are just this: the labels as they were asked for, each with one plain line.
_TEXTBOOK = re.compile(
    r"""(?:Thought: \w(?:[^\n\r:：`<{\["'“~]|(?<=\w)'(?=\w))*+\n)?"""
    r"(?:Action: (?P<tool>\w++)\nAction Input: |Final Answer: )(?P<rest>[\w{][^\n\r`<]*+)"
)


class Action(NamedTuple):
    """A tool call, and where it ends in the reply."""

    tool: str
    input: ToolInput
    end: int


class Answer(NamedTuple):
    """A final answer, and where it ends in the reply."""

    text: str
    end: int


def read_textbook_step(reply: str, toolbox: Toolbox) -> Action | Answer | None:
    """What `read_step` would give, in a fifth of the time, or `None` if the reply needs it."""
    found = _TEXTBOOK.fullmatch(reply)
    if found is None or reply[-1].isspace():
        return None
    if found["tool"] is None:
        return Answer(found["rest"], len(reply))
    if found["tool"] not in toolbox.names:
        return None
    value, unread = read_input(found["rest"], toolbox.resolve(found["tool"]))
    return Action(found["tool"], value, len(reply) - unread)


def read_step(body: str, toolbox: Toolbox) -> Action | Answer:
    """The step of an unwrapped reply. Raises `UnusableReplyError` if it takes none."""
    sections = split_sections(body)
    error = UnusableReplyError(Fault.NO_STEP)
    for index, section in enumerate(sections):
        if section.kind in (Kind.ANSWER, Kind.OBSERVATION) and _wanted_a_tool(error, toolbox):
            break  # all that follows rests on a result that the model made up
        following = sections[index + 1] if index + 1 < len(sections) else None
        blob = find_blob(section.text) if index < MAX_BLOB_SECTIONS else None
        try:
            if step := _read_section(section, following, blob, toolbox):
                return step
        except UnusableReplyError as unusable:
            if unusable.fault is Fault.BROKEN_INPUT:
                raise
            error = unusable
    raise error


def is_no_action(text: str) -> bool:
    """Whether the text of an `Action:` declines to act: None, N/A, nothing at all."""
    return _NO_ACTION.match(text.strip(" \t\n*_`'\"[]()（）.。")) is not None


def _wanted_a_tool(error: UnusableReplyError, toolbox: Toolbox) -> bool:
    """Tell `Action: search` or `Action: I will use search` from `Action: reply directly`."""
    if error.tool is None:
        return False
    if toolbox.names:
        return any(word in toolbox.names for word in _WORD.findall(error.tool.name))
    return _ONE_WORD.fullmatch(error.tool.name) is not None


def _read_section(
    section: Section, following: Section | None, blob: Blob | None, toolbox: Toolbox
) -> Action | Answer | None:
    if section.kind is Kind.ANSWER:
        return _answer(section.text, section.end)
    if section.kind not in (Kind.THOUGHT, Kind.ACTION):
        return None
    if blob and (section.kind is Kind.THOUGHT or _is_whole_action(blob, section)):
        return _read_blob(blob, section, toolbox)
    if section.kind is Kind.ACTION:
        given = following if following and following.kind is Kind.INPUT else None
        return _read_action(section, given, toolbox)
    if following is None and (finish := _BARE_FINISH.search(section.text)):
        text, unread = bracketed(section.text[finish.end() :], None)
        return _answer(text, section.end - unread)
    return None


def _is_whole_action(blob: Blob, action: Section) -> bool:
    """After a tool's name, an object is that tool's input even if it has an `action` key."""
    return action.text[: blob.start].strip() in ("", "json", blob.name)


def _read_blob(blob: Blob, section: Section, toolbox: Toolbox) -> Action | Answer | None:
    if blob.name is None:
        raise UnusableReplyError(Fault.BROKEN_INPUT, Signature(""))
    tool = toolbox.resolve(blob.name)
    end = section.end - (len(section.text) - blob.end)
    if tool.name not in toolbox.names:
        if is_no_action(tool.name):
            return None
        if _FINISH.fullmatch(tool.name):
            return _answer(as_text(blob.input), end)
    return Action(tool.name, from_value(blob.input, tool), end)


def _read_action(
    action: Section, given: Section | None, toolbox: Toolbox
) -> Action | Answer | None:
    """Read an `Action:` section, with the `Action Input:` section after it if there is one."""
    text = _NAME_LINE.sub("", action.text, count=1)
    call = _CALL.match(text)
    if not given and not call and (inline := _INLINE_INPUT.search(text)):
        given = action._replace(text=text[inline.end() :])
        text = text[: inline.start()]
    written, _, below = text.partition("\n")
    tool = toolbox.resolve(written)
    bracket = ""
    if call and tool.name not in toolbox.names:
        tool, bracket = toolbox.resolve(call["name"]), text[call.end() :]
    if given and not (bracket and says_nothing(given.text)):
        bracket = ""  # a bracket before a real input is a remark: `search (for the date)`

    if tool.name not in toolbox.names:
        if is_no_action(tool.name):
            return None
        if _FINISH.fullmatch(tool.name):
            if bracket:
                return _read_finish_call(bracket, action.end)
            return _answer(given.text, given.end) if given else _answer(below, action.end)
    if bracket:
        value, unread = read_call(bracket, tool)
        return Action(tool.name, value, _past_decoration(action, unread))
    if given:
        value, unread = read_input(given.text, tool)
        return Action(tool.name, value, given.end - unread)
    if below.lstrip().startswith(("{", "```json")):
        value, unread = read_input(below, tool)
        return Action(tool.name, value, action.end - unread)
    return Action(tool.name, read_input("", tool).value, action.end - len(below))


def _past_decoration(action: Section, unread: int) -> int:
    """Where a call ends, counting the backticks or stars that close round it."""
    rest = action.text[len(action.text) - unread :]
    return action.end - len(rest.lstrip("`*"))


def _read_finish_call(bracket: str, end: int) -> Answer:
    if bracket[0] == "[":
        text, unread = bracketed(bracket, None)
        return _answer(text, end - unread)
    value, unread = read_call(bracket, Signature("Finish", ("answer",), takes_text=True))
    values = list(value.values()) if isinstance(value, dict) else [value]
    return _answer(as_text(values[0] if len(values) == 1 else value), end - unread)


def _answer(text: str, end: int) -> Answer:
    if not text.strip():
        raise UnusableReplyError(Fault.EMPTY_ANSWER)
    return Answer(text.strip(), end)
