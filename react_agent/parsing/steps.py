"""Finds the step that a reply takes: its first complete action, or else its answer."""

import re
from typing import NamedTuple

from react_agent.parsing.faults import Fault, UnusableReplyError
from react_agent.parsing.inputs import (
    ToolInput,
    as_text,
    bracketed,
    from_value,
    means_no_input,
    read_call,
    read_input,
)
from react_agent.parsing.json_actions import MAX_JSON_SECTIONS, JsonAction, find_json_action
from react_agent.parsing.labels import Kind
from react_agent.parsing.sections import Section, split_sections
from react_agent.parsing.signatures import Signature, ToolIndex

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


class Action(NamedTuple):
    """A tool call, and where it ends in the reply."""

    tool: str
    input: ToolInput
    end: int


class Answer(NamedTuple):
    """A final answer, and where it ends in the reply."""

    text: str
    end: int


def read_step(body: str, tools: ToolIndex) -> Action | Answer:
    """The step of an unwrapped reply. Raises `UnusableReplyError` if it takes none."""
    sections = split_sections(body)
    error = UnusableReplyError(Fault.NO_STEP)
    for index, section in enumerate(sections):
        if section.kind in (Kind.ANSWER, Kind.OBSERVATION) and _tried_to_call_tool(error, tools):
            break  # The tool never ran, so the rest is based on a made-up result.
        following = sections[index + 1] if index + 1 < len(sections) else None
        json_action = find_json_action(section.text) if index < MAX_JSON_SECTIONS else None
        try:
            if step := _read_section(section, following, json_action, tools):
                return step
        except UnusableReplyError as unusable:
            if unusable.fault is Fault.BROKEN_INPUT:
                raise
            error = unusable
    raise error


def is_no_action(text: str) -> bool:
    """Whether the text of an `Action:` declines to act: None, N/A, nothing at all."""
    return _NO_ACTION.match(text.strip(" \t\n*_`'\"[]()（）.。")) is not None


def _tried_to_call_tool(error: UnusableReplyError, tools: ToolIndex) -> bool:
    """Whether the unusable action named a tool.

    `Action: search` and `Action: I will use search` do, but `Action: reply directly` does not.
    """
    if error.tool is None:
        return False
    if tools.names:
        return any(word in tools.names for word in _WORD.findall(error.tool.name))
    return _ONE_WORD.fullmatch(error.tool.name) is not None


def _read_section(
    section: Section, following: Section | None, json_action: JsonAction | None, tools: ToolIndex
) -> Action | Answer | None:
    if section.kind is Kind.ANSWER:
        return _answer(section.text, section.end)
    if section.kind not in (Kind.THOUGHT, Kind.ACTION):
        return None
    if json_action and (section.kind is Kind.THOUGHT or _is_whole_action(json_action, section)):
        return _read_json_action(json_action, section, tools)
    if section.kind is Kind.ACTION:
        given = following if following and following.kind is Kind.INPUT else None
        return _read_action(section, given, tools)
    if following is None and (finish := _BARE_FINISH.search(section.text)):
        text, unread = bracketed(section.text[finish.end() :], None)
        return _answer(text, section.end - unread)
    return None


def _is_whole_action(json_action: JsonAction, action: Section) -> bool:
    """Whether the JSON object is the action itself, rather than the input of a tool named before.

    After another tool's name, an object is that tool's input even if it has an `action` key.
    """
    return action.text[: json_action.start].strip() in ("", "json", json_action.name)


def _read_json_action(
    json_action: JsonAction, section: Section, tools: ToolIndex
) -> Action | Answer | None:
    if json_action.name is None:
        raise UnusableReplyError(Fault.BROKEN_INPUT, Signature(""))
    tool = tools.resolve(json_action.name)
    end = section.end - (len(section.text) - json_action.end)
    if tool.name not in tools.names:
        if is_no_action(tool.name):
            return None
        if _FINISH.fullmatch(tool.name):
            return _answer(as_text(json_action.input), end)
    return Action(tool.name, from_value(json_action.input, tool), end)


def _read_action(
    action: Section, given: Section | None, tools: ToolIndex
) -> Action | Answer | None:
    """Read an `Action:` section, with the `Action Input:` section after it if there is one."""
    text = _NAME_LINE.sub("", action.text, count=1)
    call = _CALL.match(text)
    if not given and not call and (inline := _INLINE_INPUT.search(text)):
        given = action._replace(text=text[inline.end() :])
        text = text[: inline.start()]
    written, _, below = text.partition("\n")
    tool = tools.resolve(written)
    bracket = ""
    if call and tool.name not in tools.names:
        tool, bracket = tools.resolve(call["name"]), text[call.end() :]
    if given and not (bracket and means_no_input(given.text)):
        # With a real `Action Input:`, the bracket is only a remark: `search (for the date)`.
        bracket = ""

    if tool.name not in tools.names:
        if is_no_action(tool.name):
            return None
        if _FINISH.fullmatch(tool.name):
            if bracket:
                return _read_finish_call(bracket, action.end)
            return _answer(given.text, given.end) if given else _answer(below, action.end)
    if bracket:
        value, unread = read_call(bracket, tool)
        return Action(tool.name, value, _end_of_call(action, unread))
    if given:
        value, unread = read_input(given.text, tool)
        return Action(tool.name, value, given.end - unread)
    if below.lstrip().startswith(("{", "```json")):
        value, unread = read_input(below, tool)
        return Action(tool.name, value, action.end - unread)
    return Action(tool.name, read_input("", tool).value, action.end - len(below))


def _end_of_call(action: Section, unread: int) -> int:
    """Where a call ends, including any closing backticks or asterisks."""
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
