"""The models that every contender built on LangChain shares."""

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI

from benchmarks.peers.task import ANSWER, API_KEY, MODEL, TOKENS_IN, TOKENS_OUT, Trial

_USAGE = {
    "input_tokens": TOKENS_IN,
    "output_tokens": TOKENS_OUT,
    "total_tokens": TOKENS_IN + TOKENS_OUT,
}


class Scripted(BaseChatModel):
    """Reads only the end of the prompt. Writes ReAct text, or calls any tools bound to it."""

    script: Any
    native: bool = False

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> "Scripted":
        return Scripted(script=self.script, native=True)

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        key = self.script.next_key(str(messages[-1].content))
        if key is None:
            text = ANSWER if self.native else f"Thought: Done.\nFinal Answer: {ANSWER}"
            reply = AIMessage(text, usage_metadata=_USAGE)
        elif self.native:
            call = {"name": "lookup", "args": {"key": key}, "id": f"call_{key}"}
            reply = AIMessage("", tool_calls=[call], usage_metadata=_USAGE)
        else:
            text = f"Thought: Go on.\nAction: lookup\nAction Input: {key}"
            reply = AIMessage(text, usage_metadata=_USAGE)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        await self.script.wait()
        return self._generate(messages)


def served(trial: Trial) -> ChatOpenAI:
    return ChatOpenAI(model=MODEL, base_url=trial.url, api_key=API_KEY)
