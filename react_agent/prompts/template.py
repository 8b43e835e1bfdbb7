"""Builds the first messages of a prompt, from the packaged texts or the user's template."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.prompts import (
    BasePromptTemplate,
    ChatPromptTemplate,
    MessagesPlaceholder,
    PromptTemplate,
)
from langchain_core.tools import BaseTool

from react_agent.errors import SetupError
from react_agent.files import read_text
from react_agent.prompts.signatures import describe_tool
from react_agent.prompts.wording import Wording

SCRATCHPAD = "agent_scratchpad"
HISTORY = ("chat_history", "history")
UserPrompt = str | Path | BasePromptTemplate[Any]

_VARIABLE = r"""\{ *+[^\W\d][\w .\[\]-]*+(?:![rsa])?(?::[^\s{}"']*+)?\}"""
_IN_TEXT = re.compile(r"\{\{|\}\}|" + _VARIABLE + r"|[{}]")
_IN_LITERAL = re.compile(_VARIABLE + r"|[{}]")


class Prompt:
    """The part of a prompt that comes before the agent's steps.

    A user's template without `{input}` becomes the system message, and the question follows it.
    A template with `{input}` contains the question itself. One that also has `{agent_scratchpad}`
    decides where the steps go.
    """

    def __init__(
        self,
        wording: Wording,
        tools: Sequence[BaseTool],
        *,
        native: bool,
        examples: str | None = None,
        custom: UserPrompt | None = None,
        instructions: str | None = None,
    ) -> None:
        self.words = wording
        self.native = native
        self.instructions = instructions
        self.examples = examples
        self._tool_values = {
            "tools": "\n".join(describe_tool(tool, show_input=not native) for tool in tools),
            "tool_names": ", ".join(tool.name for tool in tools),
        }
        self.template = None if custom is None else _as_template(custom)
        self.variables = variables_of(self.template) if self.template else set()
        if self.template and tools and not native and not self.variables & {"tools", "tool_names"}:
            raise SetupError(
                "The prompt is missing the variable {tools}, so the model would not know its "
                "tools. Add it, or use instructions= to add to the packaged prompt."
            )
        system = wording.texts["native" if native else "system"]
        self._system = SystemMessage(system.format(**self._tool_values))

    @property
    def input_keys(self) -> list[str]:
        """The variables that the caller must give."""
        required = self.template.input_variables if self.template else []
        automatic = {*self._tool_values, SCRATCHPAD, *HISTORY}
        return [key for key in dict.fromkeys(["input", *required]) if key not in automatic]

    def users_text(self, examples: Sequence[BaseMessage]) -> str:
        """All that the user wrote of the prompt, with these examples of theirs."""
        template = getattr(self.template, "pretty_repr", str)() if self.template else ""
        return "\n".join([template, self.instructions or "", *(one.text for one in examples)])

    def opening(self, inputs: Mapping[str, Any], extra: str | None) -> list[BaseMessage]:
        """The first messages. Instructions, examples and `extra` join the system text."""
        messages: list[BaseMessage] = [self._system]
        if self.template:
            messages = self._from_template(inputs)
        added = [text for text in (self.instructions, self.examples, extra) if text]
        if added and isinstance(messages[0], SystemMessage):
            added.insert(0, messages.pop(0).text)
        if added:
            messages.insert(0, SystemMessage("\n\n".join(added)))
        return messages

    def _from_template(self, inputs: Mapping[str, Any]) -> list[BaseMessage]:
        assert self.template is not None
        values = {**self._tool_values, **inputs}
        filled = self.template.format_prompt(**{k: values[k] for k in self.variables & {*values}})
        if "input" in self.variables or isinstance(self.template, ChatPromptTemplate):
            return filled.to_messages()
        return [SystemMessage(filled.to_string())]


def _as_template(prompt: UserPrompt) -> BasePromptTemplate[Any]:
    if isinstance(prompt, BasePromptTemplate):
        return prompt
    text = read_text(prompt).strip() if isinstance(prompt, Path) else prompt
    try:
        return PromptTemplate.from_template(escape_literal_braces(text))
    except ValueError as error:
        raise SetupError(
            f"The prompt is not a valid template: {error} Write a literal brace twice: {{{{ }}}}."
        ) from None


def escape_literal_braces(template: str) -> str:
    """Double the braces that are neither a `{variable}` nor doubled, as in a JSON example.

    Raises `ValueError` for a brace that is never closed, which may be a mistyped variable.
    """
    parts, position, depth = [], 0, 0
    while found := (_IN_LITERAL if depth else _IN_TEXT).search(template, position):
        is_literal = len(found[0]) == 1
        if is_literal:
            depth = max(depth + (1 if found[0] == "{" else -1), 0)
        parts += [template[position : found.end()], found[0] if is_literal else ""]
        position = found.end()
    if depth:
        raise ValueError("A brace is never closed.")
    return "".join(parts) + template[position:]


def variables_of(template: BasePromptTemplate[Any]) -> set[str]:
    return {*template.input_variables, *template.optional_variables, *template.partial_variables}


def takes_messages(template: BasePromptTemplate[Any] | None, variable: str) -> bool:
    """Whether the template wants a list of messages for this variable, rather than text."""
    return isinstance(template, ChatPromptTemplate) and any(
        isinstance(part, MessagesPlaceholder) and part.variable_name == variable
        for part in template.messages
    )
