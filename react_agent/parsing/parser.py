"""The parser, as LangChain's agents expect one."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from langchain_classic.agents.agent import AgentOutputParser
from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.exceptions import OutputParserException
from pydantic import Field, SkipValidation

from react_agent.parsing.faults import Fault, Language, UnusableReplyError, note_on, reply_form
from react_agent.parsing.signatures import Toolbox, ToolLike
from react_agent.parsing.steps import Answer, read_step, read_textbook_step
from react_agent.parsing.wrapping import has_reasoning, unwrap


class ReActOutputParser(AgentOutputParser):
    """Reads a ReAct reply in any form that has one sensible reading, and never guesses.

    It also fits LangChain's own agent:
    `create_react_agent(llm, tools, prompt, output_parser=ReActOutputParser(tools=tools))`.
    """

    tools: SkipValidation[Sequence[ToolLike] | None] = Field(
        default=None, exclude=True, repr=False, frozen=True
    )
    """Tools, functions or names. With them, names are matched loosely and inputs fit each tool."""
    language: Language = "en"
    """The language of the notes to the model. Labels are understood in both."""

    @cached_property
    def _toolbox(self) -> Toolbox:
        return Toolbox(self.tools or ())

    def model_post_init(self, context: Any) -> None:
        """Read the tools' schemas now, since that costs more than many parses."""
        _ = self._toolbox

    def parse(self, text: str) -> AgentAction | AgentFinish:
        """The first complete action in `text`, or else its final answer.

        The result's `log` is the reply up to the end of that step, without any `<think>` block,
        fit to be shown to the model as its own turn. A tool's name need not be a known one.

        Raises:
            OutputParserException: The reply is unusable. `observation` tells the model why.
        """
        body, toolbox = text, self._toolbox
        try:
            if (step := read_textbook_step(text, toolbox)) is None:
                if not (body := unwrap(text)):
                    fault = Fault.ONLY_REASONING if has_reasoning(text) else Fault.EMPTY
                    raise UnusableReplyError(fault)
                step = read_step(body, toolbox)
        except UnusableReplyError as error:
            raise self._refusal(error, text) from None
        log = body[: step.end].rstrip()
        if isinstance(step, Answer):
            return AgentFinish({"output": step.text}, log)
        return AgentAction(step.tool, step.input, log)

    def get_format_instructions(self) -> str:
        """How to write an action and an answer, for a prompt."""
        return reply_form(self.language)

    def _refusal(self, error: UnusableReplyError, text: str) -> OutputParserException:
        note = note_on(error, self._toolbox.names, self.language)
        return OutputParserException(
            f"Could not parse LLM output: `{text}`\n{note}",
            observation=note,
            llm_output=text,
            send_to_llm=True,
        )

    @property
    def _type(self) -> str:
        return "react-agent"
