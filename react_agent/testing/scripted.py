"""A scripted chat model, for testing agents with no provider."""

import asyncio
import json
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from react_agent.execution.closing import without_notice
from react_agent.execution.resuming import reply_message
from react_agent.records import AnswerSource, RunRecord, StopReason

Line = str | AIMessage | BaseException | Callable[[list[BaseMessage]], "Line"]

_LOCK = threading.Lock()


def action(tool: str, tool_input: Any = "", thought: str = "I need a tool.") -> str:
    """A reply, in the text protocol, that calls a tool."""
    text = tool_input if isinstance(tool_input, str) else json.dumps(tool_input)
    return f"Thought: {thought}\nAction: {tool}\nAction Input: {text}"


def answer(text: str, thought: str = "I know the answer.") -> str:
    """A reply, in the text protocol, that ends the run."""
    return f"Thought: {thought}\nFinal Answer: {text}"


def tool_calls(*calls: tuple[str, dict[str, Any]]) -> AIMessage:
    """A reply with native tool calls, each given as a name and its arguments."""
    made = [{"name": name, "args": args, "id": f"call_{uuid4().hex[:12]}"} for name, args in calls]
    return AIMessage("", tool_calls=made)


class ScriptedModel(BaseChatModel):
    """Gives its `replies` in order, and then the last one again and again.

    A reply is text, an `AIMessage`, an exception to raise, or a function of the prompt's messages
    that returns one of those. Concurrent runs share the order, so give those a function.
    """

    replies: list[Any] = Field(min_length=1)
    delay: float = 0.0
    """Seconds that each call takes."""
    model_name: str = "scripted"
    """The name to give it a price under."""
    calls: list[list[BaseMessage]] = Field(default_factory=list, repr=False)
    """The prompt of each call so far, unless `keep_calls` is off for a very long test."""
    keep_calls: bool = True

    played: int = Field(default=0, repr=False)
    """How many calls there have been."""

    def __init__(self, replies: Sequence[Line] | Line = (), **fields: Any) -> None:
        lines = list(replies) if isinstance(replies, list | tuple) else [replies]
        super().__init__(replies=lines, **fields)

    @classmethod
    def from_record(cls, record: RunRecord, **fields: Any) -> Self:
        """A model that gives a recorded run's replies again, to make a test of that run."""
        if not record.has_text:
            raise ValueError(
                f"Run {record.id} was stored with store_text=False, so has no replies."
            )
        by_iteration = groupby(record.steps, lambda step: step.iteration)
        replies: list[Line] = [reply_message(list(steps)) for _, steps in by_iteration]
        if record.answer_source == AnswerSource.GENERATED:
            replies.append(without_notice(record.output or ""))
        elif record.reason == StopReason.MODEL_ERROR:
            replies.append(RuntimeError(record.details.get("error", "The model failed.")))
        elif record.closing_error or not replies:
            replies.append("")
        return cls(replies, **{"model_name": record.model or "scripted", **fields})

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        line = self._next_line(messages)
        if self.delay:
            time.sleep(self.delay)
        return _play(line, messages, kwargs.get("max_tokens"))

    async def _agenerate(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> ChatResult:
        line = self._next_line(messages)
        await asyncio.sleep(self.delay)
        return _play(line, messages, kwargs.get("max_tokens"))

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        yield from _word_by_word(self._generate(*args, **kwargs))

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in _word_by_word(await self._agenerate(*args, **kwargs)):
            yield chunk

    def _next_line(self, messages: list[BaseMessage]) -> Line:
        with _LOCK:
            self.played += 1
            if self.keep_calls:
                self.calls.append(messages)
            line: Line = self.replies[min(self.played, len(self.replies)) - 1]
        return line


def _play(line: Line, prompt: list[BaseMessage], max_tokens: int | None) -> ChatResult:
    """The reply, with its usage counted at four characters a token."""
    while callable(line) and not isinstance(line, str):  # A message's `.text` is both.
        line = line(prompt)
    if isinstance(line, BaseException):
        raise line
    message = AIMessage(line) if isinstance(line, str) else line.model_copy()
    if max_tokens is not None and len(message.text) > 4 * max_tokens:
        message.content = message.text[: 4 * max_tokens]
        message.response_metadata = {"finish_reason": "length"}
    tokens_in = sum([len(sent.content) for sent in prompt]) // 4 + 1
    tokens_out = (len(message.content) + 3) // 4
    message.usage_metadata = message.usage_metadata or UsageMetadata(
        input_tokens=tokens_in, output_tokens=tokens_out, total_tokens=tokens_in + tokens_out
    )
    return ChatResult(generations=[ChatGeneration(message=message)])


def _word_by_word(result: ChatResult) -> Iterator[ChatGenerationChunk]:
    message = result.generations[0].message
    assert isinstance(message, AIMessage)
    for word in re.findall(r"\s*\S+|\s+", message.text):
        yield ChatGenerationChunk(message=AIMessageChunk(content=word))
    calls = [
        tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=at)
        for at, call in enumerate(message.tool_calls)
    ]
    yield ChatGenerationChunk(
        message=AIMessageChunk(
            content="",
            tool_call_chunks=calls,
            usage_metadata=message.usage_metadata,
            response_metadata=message.response_metadata,
        )
    )
