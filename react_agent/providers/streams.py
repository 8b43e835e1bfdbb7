"""Follows a streamed reply chunk by chunk, since joining the chunks hides what went wrong."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessageChunk, message_chunk_to_message
from langchain_core.messages.ai import UsageMetadata, add_ai_message_chunks, add_usage
from langchain_core.outputs import Generation

from react_agent.metering.requests import Request
from react_agent.providers.replies import has_finish_reason, metadata_of
from react_agent.providers.table import Provider

_SHOWN_WHOLE = ("text", "tool_use", "input_json_delta", "function_call", "tool_call_chunk")
"""Other blocks, such as a summary of the model's thinking, are billed for more than they show."""


class StreamWatcher:
    """What the chunks of one model call showed. A call that does not stream has none."""

    def __init__(self, provider: Provider, request: Request, *, checks_end: bool) -> None:
        self.has_begun = False
        self.usage: UsageMetadata | None = None
        """The usage, counted once even if every chunk repeated it."""
        self._provider, self._checks_end = provider, checks_end
        self._usage_came_early = provider.streams_usage_early
        self._tool_calls: list[AIMessageChunk] = []
        self._request, self._received, self._hides_output = request, 0, False

    def add(self, chunk: Any) -> None:
        self.has_begun = True
        message = getattr(chunk, "message", None)
        if isinstance(message, AIMessageChunk) and message.tool_call_chunks:
            self._tool_calls.append(message)
        self._measure(chunk, message)
        if not (usage := getattr(message, "usage_metadata", None)):
            return
        # A chunk that counts the whole prompt again holds a running total, and not an increment.
        repeats_input = self.usage and 0 < self.usage["input_tokens"] <= usage["input_tokens"]
        if repeats_input and not self._provider.streams_increments:
            self.usage, self._usage_came_early = usage, True
        else:
            self.usage = add_usage(self.usage, usage)

    def billed_so_far(self) -> int | None:
        """The most output tokens that hanging up now would leave to pay, if the stream tells."""
        if self._hides_output or not self._received:
            return None
        return self._received if self._provider.bills_only_what_it_sent(self._request) else None

    def _measure(self, chunk: Any, message: Any) -> None:
        calls = getattr(message, "tool_call_chunks", ())
        text = getattr(chunk, "text", "") + "".join(call["args"] or "" for call in calls)
        self._received += len(text.encode(errors="replace"))
        if isinstance(content := getattr(message, "content", ""), list):
            kinds = (block.get("type") for block in content if isinstance(block, dict))
            self._hides_output |= any(kind not in _SHOWN_WHOLE for kind in kinds)

    def ended_early(self, reply: Generation) -> bool:
        """Whether the stream stopped before the provider had finished.

        Home-made models often send no finish reason, so this is asked only of a provider's client.
        """
        streamed = self.has_begun or self._provider.always_streams
        if not (streamed and self._checks_end) or has_finish_reason(reply):
            return False
        usage = getattr(getattr(reply, "message", None), "usage_metadata", None)
        signals_its_end = self._provider.ends_streams or "model_provider" in metadata_of(reply)
        return signals_its_end and (self._usage_came_early or not usage)

    def has_broken_arguments(self) -> bool:
        """Whether a tool call's JSON is unfinished. LangChain would complete it with a guess."""
        if not self._tool_calls:
            return False
        try:
            for call in add_ai_message_chunks(*self._tool_calls).tool_call_chunks:
                json.loads(call["args"] or "{}", strict=False)
        except (ValueError, RecursionError):
            return True
        return False


def join_chunks(chunks: Sequence[Any]) -> Any:
    """The message, or for a plain LLM the text, that a stream's chunks add up to."""
    if all(isinstance(chunk, str) for chunk in chunks):
        return "".join(chunks)
    if isinstance(chunks[0], AIMessageChunk):
        return message_chunk_to_message(add_ai_message_chunks(*chunks))
    return chunks[0]
