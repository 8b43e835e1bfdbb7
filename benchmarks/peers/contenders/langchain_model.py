"""The models that every contender built on LangChain shares."""

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai import ChatOpenAI

from benchmarks.peers.task import ANSWER, API_KEY, MODEL, TOKENS_IN, TOKENS_OUT, Trial

_USAGE = {
    "input_tokens": TOKENS_IN,
    "output_tokens": TOKENS_OUT,
    "total_tokens": TOKENS_IN + TOKENS_OUT,
}


class Scripted(BaseChatModel):
    """Reads only the end of the prompt, and makes native tool calls. It has a listed price."""

    script: Any
    model: str = MODEL

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **options)

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        if arguments := self.script.next_call(str(messages[-1].content)):
            call = {"name": "lookup", "args": arguments, "id": f"call_{arguments['key']}"}
            reply = AIMessage("", tool_calls=[call], usage_metadata=_USAGE)
        else:
            reply = AIMessage(ANSWER, usage_metadata=_USAGE)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        await self.script.wait()
        return self._generate(messages)


def config_with(listener: bool) -> RunnableConfig | None:
    """A handler in a call's config hears of every model call and tool call."""
    return {"callbacks": [BaseCallbackHandler()]} if listener else None


def served(trial: Trial) -> ChatOpenAI:
    return ChatOpenAI(model=MODEL, base_url=trial.url, api_key=API_KEY)
