"""Writes questions, steps and observations as the messages of one protocol, for one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from react_agent.execution.images import Block, attachments_in, with_attachments
from react_agent.execution.state import Pair
from react_agent.execution.text import as_text
from react_agent.prompts.wording import Wording


@dataclass(frozen=True, slots=True)
class MessageWriter:
    words: Wording
    native: bool
    has_tools: bool
    takes_images: bool
    takes_images_from_tools: bool
    takes_pdfs: bool

    def question(self, value: Any) -> HumanMessage:
        text, images = self.split(value, from_user=True)
        text = text if self.native else self.words.say("question", input=text)
        return HumanMessage(with_attachments(text, images))

    def steps(
        self, pairs: Sequence[Pair], limit: int | None = None, reply: AIMessage | None = None
    ) -> list[BaseMessage]:
        """One reply and its observations, each cut to `limit`. `reply` is reused if it can be."""
        action = pairs[0][0]
        values = [value for _, value in pairs]
        if log := vars(action).get("message_log"):
            ids = [vars(action)["tool_call_id"] for action, _ in pairs]
            message = log[0]
            if len(ids) != len(message.tool_calls):
                calls = [call for call in message.tool_calls if call["id"] in ids]
                message = message.model_copy(update={"tool_calls": calls})
            return [message, *self.tool_results(ids, values, limit)]
        said = action.log or "..."
        if reply is None or reply.content != said or reply.tool_calls or reply.invalid_tool_calls:
            reply = AIMessage(said)
        return [reply, self.observations(values, limit)]

    def observations(self, values: Sequence[Any], limit: int | None = None) -> HumanMessage:
        """Tools' results in the text protocol."""
        lines, all_images = [], []
        for value in values:
            text, images = self.split(value, limit)
            lines.append(self.words.say("observation", observation=text))
            all_images += images
        return HumanMessage(with_attachments("\n".join(lines), all_images))

    def tool_results(
        self, ids: Sequence[str], values: Sequence[Any], limit: int | None = None
    ) -> list[BaseMessage]:
        """Results of native calls. Where a tool message can hold no image, a user's follows."""
        messages: list[BaseMessage] = []
        held_over: list[Block] = []
        for call_id, value in zip(ids, values, strict=True):
            text, images = self.split(value, limit)
            if images and not self.takes_images_from_tools:
                held_over, images = held_over + images, []
            messages.append(ToolMessage(with_attachments(text, images), tool_call_id=call_id))
        if held_over:
            messages.append(
                HumanMessage(with_attachments(self.words.say("tool_images"), held_over))
            )
        return messages

    def split(
        self, value: Any, limit: int | None = None, *, from_user: bool = False
    ) -> tuple[str, list[Block]]:
        """A value's text, and those of its attachments that the model is sent.

        A user's files are always sent, so that a provider that cannot take one says so. A tool's
        must not end the run, so it is sent only if the model is known to take it.
        """
        text, attachments = as_text(value), attachments_in(value)
        if limit:
            text = self.words.cut(text, limit)
        if not self.takes_images and any(one["type"] == "image" for one in attachments):
            text = f"{text}\n{self.words.say('no_images')}"
        return text, [one for one in attachments if self._is_sent(one, from_user)]

    def _is_sent(self, attachment: Block, from_user: bool) -> bool:
        if attachment["type"] == "image":
            return self.takes_images
        return from_user or (self.takes_pdfs and attachment.get("mime_type") == "application/pdf")


def join_user_turns(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Merge user messages that stand together, since some chat templates refuse two in a row."""
    joined: list[BaseMessage] = []
    for message in messages:
        if joined and message.type == joined[-1].type == "human":
            first, second = joined.pop(), message
            images = attachments_in(first) + attachments_in(second)
            message = HumanMessage(with_attachments(f"{first.text}\n\n{second.text}", images))
        joined.append(message)
    return joined
