"""Parses the reply to a closing call, which asks a stopped run's model for its best answer.

Plain prose counts as an answer there, but a request for a tool does not.
"""

import re

from react_agent.parsing.faults import Fault, UnusableReplyError
from react_agent.parsing.labels import Kind
from react_agent.parsing.markup import CALL_MARKUP
from react_agent.parsing.sections import split_sections
from react_agent.parsing.signatures import ToolIndex
from react_agent.parsing.steps import Action, is_no_action, read_step
from react_agent.parsing.wrapping import unwrap

_NO_TOOLS = ToolIndex()

# This matches attempts to call a tool that we cannot run, but must not return as an answer.
_MALFORMED_ACTION = re.compile(
    r"""(?: action\\?[ _]?input | [行动][动作]输入 ) [*_"']*+ [:：] (?! [ *]*+ (?:none|n/a) )
      | [.!?。][ ]?action: [ ]*+ (?!none|n/a) [\w-]++ (?: [(\[] | \Z )
      | ^ [a-z_]\w{2,}+ (?: \[ (?!\d++\]) .*+ (?<=\]) | \( (?:\w++=)? ["'{] .*+ (?<=\)) ) \Z
      | \A \[ [\w.]++ \( \w++= .*+ (?<=\)\]) \Z
    """,
    re.I | re.M | re.X,
)


def asks_for_action(text: str) -> bool:
    """Whether a reply requests a tool, however incompletely, before any final answer."""
    return _read(text)[0]


def closing_answer(text: str) -> str | None:
    """The reply's final answer, or else its prose. None if it is empty or asks for an action."""
    return _read(text)[1] or None


def _read(text: str) -> tuple[bool, str]:
    """Return whether the reply asks for an action and, if it does not, its answer."""
    body = unwrap(text)
    try:
        step = read_step(body, _NO_TOOLS)
    except UnusableReplyError as error:
        if error.tool or CALL_MARKUP.search(body) or _MALFORMED_ACTION.search(body):
            return True, ""
        return False, "" if error.fault is Fault.EMPTY_ANSWER else _prose(body)
    if isinstance(step, Action) or CALL_MARKUP.search(body, 0, step.end - len(step.text)):
        return True, ""
    return False, step.text


def _prose(body: str) -> str:
    """The reply without its `Thought:` labels and without an `Action: None`."""
    parts, position = [], 0
    for section in split_sections(body):
        gap = body[position : section.start]
        position = section.end
        if section.kind is Kind.THOUGHT:
            parts.append(gap + section.text.strip())
        elif section.kind not in (Kind.ACTION, Kind.INPUT) or not is_no_action(section.text):
            parts.append(gap + body[section.start : section.end])
    return "".join(parts).strip()
