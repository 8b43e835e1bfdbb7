"""Reads tool calls that a model wrote as text, in the markup of its own chat template.

A server is meant to turn that markup into `tool_calls`, but many pass it on as the reply's text.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from react_agent.parsing.arguments import allows_string, decode_json
from react_agent.parsing.faults import Fault, UnusableReplyError
from react_agent.parsing.literals import MAX_CALLS, read_arguments, read_object
from react_agent.parsing.signatures import ToolIndex

"""A reply with more calls than this is sent back."""

# Tags that open or close a call or a list of calls, and carry no information of their own.
_TAG = r"""
    </?\|?/? (?: tool_?calls? (?:_section)? (?:_begin|_start|_end)? | python_tag | python_start
               | python_end | function_calls? | (?:start|end)_action ) \|?>
  | <｜tool▁calls?▁(?:begin|end)｜> | \[TOOL_CALLS\] | ```tool_(?:code|call) | functools(?=\[)
"""
CALL_MARKUP = re.compile(
    rf"""^[ \t]*+ (?:{_TAG}) | (?<!`) (?:{_TAG}) (?= \s*+ (?: [{{\[<] | \Z ) | [\w.-]++[\[({{<:\n] )
      | (?<!`) < (?: function= | (?:\w++:)? (?:invoke|function|tool|tool_call) \s++ name= )
      | ^[ \t]*+ < (?: tool_use | use_mcp_tool | start_function_call | \w++:tool_call ) >
      | (?: <\|start\|>assistant )? <\|channel\|> (?= \w++ [ ] to= )
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
"""The start of a call in any known markup, including the kinds that `read_markup` cannot read."""

_FILLER = re.compile(
    rf"""(?: {_TAG} | [\s,;\[\]] | ```(?:json|xml|python)? | </function>
           | <\| (?: call | eom_id | eot_id | im_end ) \|> )*+""",
    re.VERBOSE | re.IGNORECASE,
)
_NAME = r"[\w.:/-]++"
_NAME_BEFORE_JSON = re.compile(
    rf"""(?: <function=({_NAME})>                                             # Llama 3.1
           | function<｜tool▁sep｜>({_NAME}) \s*+ ```json                      # DeepSeek V3
           | ([\w.-]++) :\d++ <\|tool_call_argument_begin\|>                  # Kimi
           | (?:<\|start\|>assistant)? <\|channel\|>\w++[ ]to=({_NAME})       # gpt-oss
             [ ]?(?:<\|constrain\|>)? \w*+ <\|message\|>
           | ({_NAME}) (?: (?:\[CALL_ID\]\w++)? \[ARGS\] | <｜tool▁sep｜> )?   # Mistral, DeepSeek
         ) \s*+ (?=\{{)""",
    re.VERBOSE,
)
_PYTHON_CALL = re.compile(rf"({_NAME})\(")
# Each has the pattern of a call's start, of one argument, and of the call's end.
_XML_FORMS = [
    (  # Qwen3-Coder
        re.compile(rf"<function=({_NAME})>"),
        re.compile(r"\s*+<parameter=([\w-]++)>\n?(.*?)\n?</parameter>", re.DOTALL),
        re.compile(r"\s*+</function>"),
    ),
    (  # GLM
        re.compile(rf"({_NAME})"),
        re.compile(r"\s*+<arg_key>([\w-]++)</arg_key>\s*+<arg_value>(.*?)</arg_value>", re.DOTALL),
        re.compile(r"\s*+</tool_call>"),
    ),
]
_NAME_KEYS = ("name", "tool_name", "tool")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_OTHER_KEYS = ("id", "tool_call_id", "type")


class WrittenCall(NamedTuple):
    """A tool's name as the model wrote it, and its arguments."""

    name: str
    arguments: dict[str, Any]


def read_markup(text: str, tools: ToolIndex) -> tuple[str, list[WrittenCall]]:
    """Return the prose before a reply's calls, and the calls. There are none in an ordinary answer.

    Raises `UnusableReplyError` for markup that is cut off, malformed or of an unknown kind.
    """
    start = _start_of_markup(text)
    if start is None:
        return _read_bare_calls(text, tools)
    calls, rest = _read_calls(text, start, tools)
    if not calls or _start_of_markup(rest) is not None or rest.startswith(("{", "<")):
        raise UnusableReplyError(Fault.UNREADABLE_CALL)
    return text[:start].strip(), calls


def _start_of_markup(text: str) -> int | None:
    """Markup in a code fence is being quoted, unless the fence is where the reply starts."""
    fences = position = 0
    for match in CALL_MARKUP.finditer(text):
        fences += text.count("```", position, match.start())
        position = match.start()
        if fences % 2 == 0:
            return position
        if fences == 1 and text.startswith("```") and text.count("\n", 0, position) == 1:
            return 0
    return None


def _read_bare_calls(text: str, tools: ToolIndex) -> tuple[str, list[WrittenCall]]:
    """Without markup, a reply counts only if it is nothing but calls to tools that exist."""
    try:
        calls, rest = _read_calls(text, 0, tools)
    except UnusableReplyError:
        return text, []
    if calls and not rest and all(tools.resolve(call.name).name in tools.names for call in calls):
        return "", calls
    return text, []


def _read_calls(text: str, position: int, tools: ToolIndex) -> tuple[list[WrittenCall], str]:
    """The calls that follow each other from `position`, and the text after them."""
    calls: list[WrittenCall] = []
    while True:
        position = filler.end() if (filler := _FILLER.match(text, position)) else position
        found = next(_calls_at(text, position, tools), None)
        if found is None:
            return calls, text[position:]
        if len(calls) == MAX_CALLS:
            raise UnusableReplyError(Fault.UNREADABLE_CALL)
        call, position = found
        calls.append(call)


def _calls_at(text: str, start: int, tools: ToolIndex) -> Iterator[tuple[WrittenCall, int]]:
    """The call at `start` and the position after it, in each form that fits."""
    if text.startswith("{", start):
        found = read_object(text, start)
        if found and (call := _from_json(found[0], tools)):
            yield call, found[1]
        return
    if named := _NAME_BEFORE_JSON.match(text, start):
        if not (found := read_object(text, named.end())):
            raise UnusableReplyError(Fault.UNREADABLE_CALL)
        yield WrittenCall(next(filter(None, named.groups())), found[0]), found[1]
    if named := _PYTHON_CALL.match(text, start):
        if not (listed := read_arguments(text, named.end())):
            raise UnusableReplyError(Fault.UNREADABLE_CALL)
        positional, keywords, end = listed
        if (arguments := tools.resolve(named[1]).bind(positional, keywords)) is None:
            raise UnusableReplyError(Fault.UNREADABLE_CALL)
        yield WrittenCall(named[1], arguments), end
    yield from _xml_calls_at(text, start, tools)


def _xml_calls_at(text: str, start: int, tools: ToolIndex) -> Iterator[tuple[WrittenCall, int]]:
    for opening, argument, closing in _XML_FORMS:
        if not (named := opening.match(text, start)):
            continue
        tool, arguments, position = tools.resolve(named[1]), {}, named.end()
        while pair := argument.match(text, position):
            key, value = pair.groups()
            arguments[key] = value if allows_string(tool, key) else decode_json(value)
            position = pair.end()
        if closed := closing.match(text, position):
            yield WrittenCall(named[1], arguments), closed.end()


def _from_json(fields: dict[str, Any], tools: ToolIndex) -> WrittenCall | None:
    if isinstance(fields.get("function"), dict):  # OpenAI's own form.
        fields = fields["function"]
    name = next((fields[key] for key in _NAME_KEYS if key in fields), None)
    if not isinstance(name, str) or fields.keys() - {*_NAME_KEYS, *_ARGUMENT_KEYS, *_OTHER_KEYS}:
        return None
    tool = tools.resolve(name)
    given = next((fields[key] for key in _ARGUMENT_KEYS if key in fields), None)
    if given is None:
        return None if tool.needs_input else WrittenCall(name, {})
    arguments = decode_json(given) if isinstance(given, str) else given
    return WrittenCall(name, arguments) if isinstance(arguments, dict) else None
