"""The agent that `from_llm` builds: a model, a prompt and a way to read replies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from langchain_classic.agents import BaseMultiActionAgent
from langchain_core.callbacks import Callbacks
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool
from pydantic import ConfigDict

from react_agent.errors import SetupError
from react_agent.execution.answer_format import AnswerFormat
from react_agent.execution.judge import Judge
from react_agent.execution.planning.folding import History
from react_agent.execution.planning.messages import MessageWriter
from react_agent.execution.planning.transcript import Transcript
from react_agent.execution.reading import Decision
from react_agent.execution.state import Pair
from react_agent.parsing import ReActOutputParser
from react_agent.parsing.labels import answer_labels_in
from react_agent.prompts.examples import Examples, as_examples, packaged_examples, quote_examples
from react_agent.prompts.template import SCRATCHPAD, Prompt, UserPrompt
from react_agent.prompts.wording import wording
from react_agent.providers.model import AnyRunnable, Model

_ASSUMED_WINDOW = 128_000
_ROLES = {"human": "\n<<user>>\n", "ai": "\n<<assistant>>\n"}
END_OF_TURN = _ROLES["human"].rstrip()
"""A plain LLM's stop word. Unlike "Observation", no right reply holds it."""


class ReActAgent(BaseMultiActionAgent):
    """Shared by every run, and never changed by one."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    model: Model
    prompt: Prompt
    parser: ReActOutputParser
    window: int
    user_examples: list[BaseMessage]
    """What was given as `examples=`, as opposed to an embedded model's own."""
    answer_format: AnswerFormat | None = None
    summarizer: Model | None = None

    @classmethod
    def build(
        cls,
        llm: AnyRunnable,
        tools: Sequence[BaseTool],
        *,
        protocol: Literal["text", "tools"],
        language: str,
        prompt: UserPrompt | None,
        instructions: str | None,
        examples: Examples | None,
        context_window: int | None,
        response_format: Any = None,
        summarizer: AnyRunnable | None = None,
    ) -> ReActAgent:
        if protocol not in ("text", "tools"):
            raise SetupError(f"protocol must be 'text' or 'tools', not {protocol!r}.")
        native, words = protocol == "tools", wording(language)
        model = Model(llm, tools if native else ())
        example_set = getattr(model.base, "example_set", None)
        user_examples = as_examples(() if examples is None else examples)
        shown = [user_examples]
        if examples is None and example_set and not native and prompt is None:
            shown = packaged_examples(example_set, language, [tool.name for tool in tools])
        quoted = quote_examples(shown, words)
        built = Prompt(
            words, tools, native=native, examples=quoted, custom=prompt, instructions=instructions
        )
        labels = () if native else answer_labels_in(built.users_text(user_examples))
        return cls(
            model=model,
            prompt=built,
            parser=ReActOutputParser(tools=tools, language=language, answer_labels=labels),
            user_examples=user_examples,
            window=context_window or model.window or _ASSUMED_WINDOW,
            answer_format=None if response_format is None else AnswerFormat(response_format),
            summarizer=None if summarizer is None else Model(summarizer),
        )

    @property
    def input_keys(self) -> list[str]:
        return self.prompt.input_keys

    @property
    def writer(self) -> MessageWriter:
        prompt, model = self.prompt, self.model
        return MessageWriter(
            prompt.words,
            prompt.native,
            bool(model.bound.get("tools") or self.parser.tool_index.names),
            model.takes_images,
            model.takes_images_from_tools,
            model.takes_pdfs,
        )

    def transcript(
        self, inputs: dict[str, Any], extra: str | None = None, turns: History | None = None
    ) -> Transcript:
        """A new run's prompt, with `extra` added to its system text."""
        return Transcript(self.prompt, self.writer, inputs, extra, self.window, turns)

    def model_input(self, messages: list[BaseMessage]) -> list[BaseMessage] | str:
        """The messages themselves, or for a plain LLM the conversation written out."""
        if self.model.is_chat:
            return messages
        if SCRATCHPAD in self.prompt.variables:
            return "\n\n".join(message.text for message in messages)
        turns = "".join(_ROLES.get(message.type, "\n") + message.text for message in messages)
        return turns.lstrip() + _ROLES["ai"]

    # LangChain's interface to an agent. The executor itself plans through `OwnPlanner`.

    def plan(
        self, intermediate_steps: list[Pair], callbacks: Callbacks = None, **kwargs: Any
    ) -> Decision:
        sent = self._one_off_input(intermediate_steps, kwargs)
        reply = self.model.runnable.invoke(sent, {"callbacks": callbacks})
        return self._decide(reply)

    async def aplan(
        self, intermediate_steps: list[Pair], callbacks: Callbacks = None, **kwargs: Any
    ) -> Decision:
        sent = self._one_off_input(intermediate_steps, kwargs)
        reply = await self.model.runnable.ainvoke(sent, {"callbacks": callbacks})
        return self._decide(reply)

    def _decide(self, message: AIMessage | str) -> Decision:
        judge = Judge(words=self.prompt.words, parser=self.parser, native=self.prompt.native)
        reply = judge.reply(one_turn(message), None)
        if reply.error:
            raise reply.error
        return reply.finish or list(reply.actions)

    def _one_off_input(self, steps: list[Pair], inputs: dict[str, Any]) -> Any:
        transcript = self.transcript(inputs)
        transcript.extend(steps)
        return self.model_input(transcript.messages())


def one_turn(reply: AIMessage | str) -> AIMessage | str:
    """A reply, less any further turns that a plain LLM went on to write."""
    return reply.partition(END_OF_TURN)[0] if isinstance(reply, str) else reply
