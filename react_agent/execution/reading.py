"""Turns a model's reply into actions or an answer, under the text protocol or the native one."""

import json
from typing import Any
from uuid import uuid4

from langchain_classic.agents.output_parsers.tools import parse_ai_message_to_tool_action
from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, ToolCall

from react_agent.parsing import ReActOutputParser, asks_for_action
from react_agent.parsing.arguments import as_arguments, check_size, fit_arguments
from react_agent.parsing.faults import Fault, UnusableReplyError, feedback_for
from react_agent.parsing.markup import CALL_MARKUP, read_markup
from react_agent.parsing.signatures import ToolIndex
from react_agent.parsing.wrapping import without_reasoning

Decision = list[AgentAction] | AgentFinish

_CALL_BLOCKS = ("tool_use", "tool_call", "function_call", "invalid_tool_call")
_RAW_CALL_KEYS = ("tool_calls", "function_call")


def read_text_reply(reply: AIMessage | str, text: str, parser: ReActOutputParser) -> Decision:
    """Read a reply under the text protocol. Raises `OutputParserException` if it is unusable.

    A call in any other form is run too. It is rewritten in the text protocol, because a request
    that declares no tools may not contain tool messages.
    """
    tools = parser.tool_index
    try:
        if calls := _native_calls(reply, tools):
            return _as_text_actions(without_reasoning(text).strip(), calls)
    except UnusableReplyError as error:
        raise _sent_back(error, text, parser) from None
    try:
        decided = parser.parse(text)
    except OutputParserException as unusable:
        try:
            prose, calls = _written_calls(without_reasoning(text), tools)
        except UnusableReplyError:
            raise unusable from None
        if not calls:
            raise
        return _as_text_actions(prose, calls)
    return [decided] if isinstance(decided, AgentAction) else decided


def read_native_reply(reply: AIMessage | str, text: str, parser: ReActOutputParser) -> Decision:
    """Read a reply under the native protocol. Raises `OutputParserException` if it is unusable."""
    tools = parser.tool_index
    try:
        if isinstance(reply, AIMessage) and (calls := _native_calls(reply, tools)):
            return parse_ai_message_to_tool_action(_with_calls(reply, calls))
        answer = without_reasoning(text)
        prose, calls = _written_calls(answer, tools)
        if calls:
            return parse_ai_message_to_tool_action(AIMessage(prose, tool_calls=calls))
        if _tries_to_call(answer, tools):
            raise UnusableReplyError(Fault.UNREADABLE_CALL)
    except UnusableReplyError as error:
        raise _sent_back(error, text, parser) from None
    return AgentFinish({"output": answer}, text)


def _native_calls(reply: AIMessage | str, tools: ToolIndex) -> list[ToolCall]:
    """The reply's `tool_calls`, each with a tool's real name and an id of its own."""
    if isinstance(reply, str) or not (reply.tool_calls or reply.invalid_tool_calls):
        return []
    given = [(call["name"], call["args"], call["id"]) for call in reply.tool_calls]
    for invalid in reply.invalid_tool_calls:
        try:
            arguments = json.loads(invalid["args"] or "", strict=False)
        except (ValueError, RecursionError):
            raise UnusableReplyError(Fault.UNREADABLE_CALL) from None
        if not invalid["name"]:
            raise UnusableReplyError(Fault.UNREADABLE_CALL)
        given.append((invalid["name"], arguments, invalid["id"]))
    check_size([arguments for _, arguments, _ in given])
    calls, taken = [], {None, ""}
    for name, arguments, call_id in given:
        calls.append(_call(name, arguments, None if call_id in taken else call_id, tools, ""))
        taken.add(call_id)
    return calls


def _written_calls(text: str, tools: ToolIndex) -> tuple[str, list[ToolCall]]:
    if not tools.names:
        return text, []
    prose, written = read_markup(text.strip(), tools)
    return prose, [_call(name, arguments, None, tools, text) for name, arguments in written]


def _call(name: str, arguments: Any, call_id: str | None, tools: ToolIndex, text: str) -> ToolCall:
    tool = tools.resolve(name)
    return ToolCall(
        name=tool.name if tool.name in tools.names else name,
        args=fit_arguments(as_arguments(arguments, tool), tool, text),
        id=call_id or f"call_{uuid4().hex}",
        type="tool_call",
    )


def _with_calls(reply: AIMessage, calls: list[ToolCall]) -> AIMessage:
    """The reply as it is sent back in the next request, which must match the calls that ran."""
    if calls == reply.tool_calls and not reply.invalid_tool_calls:
        return reply
    update: dict[str, Any] = {"tool_calls": calls, "invalid_tool_calls": []}
    if [(c["name"], c["id"]) for c in calls] != [(c["name"], c["id"]) for c in reply.tool_calls]:
        # Drop the provider's own copies of the calls. Its client rebuilds them from `tool_calls`.
        raw = reply.additional_kwargs
        update["additional_kwargs"] = {key: raw[key] for key in raw if key not in _RAW_CALL_KEYS}
        if isinstance(reply.content, list):
            update["content"] = [
                block
                for block in reply.content
                if isinstance(block, str) or block.get("type") not in _CALL_BLOCKS
            ]
    return reply.model_copy(update=update)


def _as_text_actions(prose: str, calls: list[ToolCall]) -> list[AgentAction]:
    actions = []
    for call in calls:
        arguments = json.dumps(call["args"], ensure_ascii=False, default=str)
        log = f"{prose}\nAction: {call['name']}\nAction Input: {arguments}".lstrip()
        actions.append(AgentAction(call["name"], call["args"].get("__arg1", call["args"]), log))
        prose = ""
    return actions


def _tries_to_call(text: str, tools: ToolIndex) -> bool:
    """Whether the text asks for one of the tools, in a form that cannot be run."""
    named = [name for name in tools.names if name in text]
    if any(text.lstrip().startswith((f"<{name}>", f"[{name}(")) for name in named):
        return True
    return bool(named) and (asks_for_action(text) or CALL_MARKUP.search(text) is not None)


def _sent_back(
    error: UnusableReplyError, text: str, parser: ReActOutputParser
) -> OutputParserException:
    note = feedback_for(error, parser.tool_index.names, parser.language)
    return OutputParserException(note, note, llm_output=text, send_to_llm=True)
