"""The ReAct parser, behind LangChain's `AgentOutputParser` interface."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from langchain_classic.agents.agent import AgentOutputParser
from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.exceptions import OutputParserException
from pydantic import Field, SkipValidation

from react_agent.parsing.arguments import fit_arguments
from react_agent.parsing.closing import asks_for_action
from react_agent.parsing.faults import (
    Fault,
    Language,
    UnusableReplyError,
    feedback_for,
    format_instructions,
)
from react_agent.parsing.labels import with_final_answer_label
from react_agent.parsing.signatures import ToolIndex, ToolLike
from react_agent.parsing.steps import Answer, read_step
from react_agent.parsing.wrapping import has_reasoning, unwrap


class ReActOutputParser(AgentOutputParser):
    """Reads a ReAct reply in any form that has one sensible reading, and never guesses.

    It also works with LangChain's own agent:
    `create_react_agent(llm, tools, prompt, output_parser=ReActOutputParser(tools=tools))`.

    These forms are accepted:

    - The labels `Thought`, `Action`, `Action Input` and `Final Answer` at the start of a line: in
      any case, bold, as headings, numbered or in Chinese.
    - `Action:` with `Action Input:`, `tool[input]`, `tool(arguments)`, `Finish[answer]`, or JSON
      with `action` and `action_input`. A name may have a namespace, as in `functions.search`.
    - Input as text, JSON or a Python literal. JSON that was encoded twice is decoded where the
      schema allows no string.
    - Under `from_llm`, the call markup of Hermes, Qwen, Llama, Mistral, Granite, DeepSeek, GLM,
      Kimi and gpt-oss, and a native call even under the text protocol.

    An outer code fence and a leading `<think>` block are removed. The first complete action wins
    over anything after it, such as an invented observation. These go back to the model:

    - An empty reply or answer, a thought alone, or prose with no label under the text protocol.
    - An action without an input that its tool needs, or arguments with no single reading, such as
      a path whose backslashes JSON would take for a tab and a line break.
    - Call markup that is cut off or of an unknown kind.
    - Under the native protocol, prose that shows a JSON call to one of the tools.
    - A reply of more than 1,000 labels, 128 calls or 50 levels of nesting, or with more than 2,000
      tokens of an object that is not valid JSON.
    """

    tools: SkipValidation[Sequence[ToolLike] | None] = Field(
        default=None, exclude=True, repr=False, frozen=True
    )
    """Tools, functions or names. If given, tool names are matched loosely and each input is
    parsed according to its tool's parameters."""
    language: Language = "en"
    """The language of the feedback to the model. English and Chinese labels are always read."""

    answer_labels: tuple[str, ...] = ()
    """Labels such as `Answer`, which a prompt asks for in place of `Final Answer`."""

    @cached_property
    def tool_index(self) -> ToolIndex:
        """The tools' signatures, by name."""
        return ToolIndex(self.tools or ())

    def model_post_init(self, context: Any) -> None:
        """Read the tools' schemas now, so that the first parse does not pay for it."""
        _ = self.tool_index

    def parse(self, text: str) -> AgentAction | AgentFinish:
        """The first complete action in `text`, or else its final answer.

        The result's `log` is the reply up to the end of that step, without any `<think>` block,
        so it can be sent back to the model as its own turn. An unknown tool is not an error here.

        Raises:
            OutputParserException: The reply is unusable. `observation` tells the model why.
        """
        body, tools = self.relabelled(unwrap(text)), self.tool_index
        try:
            if not body:
                fault = Fault.ONLY_REASONING if has_reasoning(text) else Fault.EMPTY
                raise UnusableReplyError(fault)
            step = read_step(body, tools)
            if isinstance(step, Answer):
                return AgentFinish({"output": step.text}, body[: step.end].rstrip())
            given = fit_arguments(step.input, tools.resolve(step.tool), body)
        except UnusableReplyError as error:
            raise self._parser_exception(error, text) from None
        return AgentAction(step.tool, given, body[: step.end].rstrip())

    def relabelled(self, text: str) -> str:
        """The reply with `Final Answer:` for one of `answer_labels`, if it takes no other step."""
        if not self.answer_labels or asks_for_action(text):
            return text
        return with_final_answer_label(text, self.answer_labels)

    def get_format_instructions(self) -> str:
        """How to write an action and an answer, for a prompt."""
        return format_instructions(self.language)

    def _parser_exception(self, error: UnusableReplyError, text: str) -> OutputParserException:
        note = feedback_for(error, self.tool_index.names, self.language)
        return OutputParserException(
            f"Could not parse LLM output: `{text}`\n{note}",
            observation=note,
            llm_output=text,
            send_to_llm=True,
        )

    @property
    def _type(self) -> str:
        return "react-agent"
