"""Has a second model write the summary of what has folded, within the run's time and money."""

import logging
import math
from collections.abc import Iterator
from functools import partial

from langchain_core.messages import HumanMessage

from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.planning.folding import BYTES_PER_TOKEN, History
from react_agent.execution.planning.planner import ModelCaller, guarded_model
from react_agent.execution.planning.transcript import Transcript
from react_agent.execution.run import Run
from react_agent.execution.state import Summary
from react_agent.execution.text import as_text
from react_agent.parsing.wrapping import unwrap
from react_agent.providers.failures import is_interruption
from react_agent.providers.model import Model
from react_agent.providers.replies import is_truncated
from react_agent.redaction import describe_error
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt

logger = logging.getLogger("react_agent")

_SHARE_OF_TIME_LEFT = 1 / 3
_SHORTEST_SUMMARY = 200


class Summarizer:
    """Works for one run. `window` is the summarizing model's context window, in tokens."""

    def __init__(self, run: Run, callbacks: RunCallbacks, model: Model, window: int) -> None:
        self._run, self._callbacks, self._window = run, callbacks, window
        self._model = guarded_model(run, callbacks, model)
        self._caller = ModelCaller(run, self._model)
        self._tried = {"turns": 0, "steps": 0}

    def update(self, transcript: Transcript) -> Flow[None]:
        """Summarize what has folded since the last time. After a failure, it keeps its lines."""
        for of in ("turns", "steps"):
            history: History = getattr(transcript, of)
            if history.folded <= max(self._tried[of], history.summarized):
                continue
            self._tried[of] = history.folded
            both = transcript.turns.folded and transcript.steps.folded
            room = max(transcript.summary_room // (2 if both else 1), _SHORTEST_SUMMARY)
            try:
                summary = Summary(of, history.folded, (yield from self._summarize(history, room)))
            except (Halt, Exception) as error:
                if not isinstance(error, Halt) and is_interruption(error):
                    raise
                logger.warning("The summarizer gave no summary. %s", describe_error(error))
            else:
                self._run.add_summary(summary)
                transcript.set_summary(summary)

    def _summarize(self, history: History, room: int) -> Flow[str]:
        words, summary = self._run.judge.words, history.written_summary
        for material in _in_parts(history, self._window * BYTES_PER_TOKEN // 2):
            prompt = words.say("summarize", limit=room, summary=summary or "-", material=material)
            reply = yield from self._caller.call(partial(self._call, prompt), lambda _: False)
            summary = words.cut(unwrap(as_text(reply)).strip(), room)
            if not summary or is_truncated(self._run.scope.meter.latest):
                raise ValueError("Its reply was empty or cut off.")
        return summary

    def _call(self, prompt: str) -> Call:
        model, left = self._model, self._run.scope.clock.remaining()
        is_async = self._run.is_async and model.model.is_async
        function = partial(
            model.ainvoke if is_async else model.invoke,
            [HumanMessage(prompt)] if model.model.is_chat else prompt,
            self._callbacks.config(is_async=is_async),
        )
        guarded = model.model.connections.wrap(function, is_async=is_async)
        timeout = None if left == math.inf else left * _SHARE_OF_TIME_LEFT
        return Call("summarizer", guarded, is_async, timeout=timeout)


def _in_parts(history: History, size: int) -> Iterator[str]:
    """The folded blocks that have no summary yet, as texts of at most `size` characters."""
    blocks = history.blocks[history.summarized : history.folded]
    text = "\n\n".join(f"{a}\n{b}" for block in blocks for a, b in block.lines())
    size = size if text.isascii() else size // BYTES_PER_TOKEN
    while text:
        end = len(text) if len(text) <= size else text.rfind("\n\n", size // 2, size)
        end = end if end > 0 else size
        yield text[:end]
        text = text[end:].lstrip()
