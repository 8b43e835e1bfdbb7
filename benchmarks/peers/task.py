"""What every contender is asked to do. It needs only the standard library."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

QUESTION = "Follow the keys to the end."
ANSWER = "The trail ends here."
MODEL, API_KEY = "gpt-4o", "test-key-123456"
TOKENS_IN, TOKENS_OUT = 20, 10
SECONDS, DOLLARS = 3600, 1000
"""The limits of the speed measures, which are checked at every step and never reached."""
SHARE = 0.4
"""The part of a cap that a sub-agent gets, where a library can give it one."""
JUMP_KEY = "long"
_MARK = "Next key: "


@dataclass
class Script:
    """A trail of `steps` keys. Each observation names the next, so runs can share one script."""

    steps: int
    latency: float = 0.0
    tool_calls: int = 0

    def next_call(self, latest: str) -> dict[str, Any] | None:
        """The arguments that follow the latest message, or `None` when it is time to answer."""
        at = latest.rfind(_MARK)
        done = 0 if at < 0 else int(latest[at + len(_MARK) + 1 : latest.index(".", at)])
        return {"key": f"k{done}", "limit": 3} if done < self.steps else None

    def tool(self) -> Callable[[str, int], str]:
        def lookup(key: str, limit: int) -> str:
            """Look a key up.

            Args:
                key: The key to look up.
                limit: The most results to give.
            """
            return self._observe(key)

        return lookup

    def async_tool(self) -> Callable[[str, int], Awaitable[str]]:
        async def lookup(key: str, limit: int) -> str:
            """Look a key up.

            Args:
                key: The key to look up.
                limit: The most results to give.
            """
            return self._observe(key)

        return lookup

    async def wait(self) -> None:
        if self.latency:
            await asyncio.sleep(self.latency)

    def _observe(self, key: str) -> str:
        self.tool_calls += 1
        return f"{_MARK}k{int(key[1:]) + 1}."


@dataclass(frozen=True)
class Trial:
    """One run against the loopback server at `url`, and the limits to hold it to."""

    url: str
    max_steps: int
    seconds: float | None = None
    dollars: float | None = None
    stall: float = 0.0
    jump: int = 0
    """The tokens of the result under `JUMP_KEY`."""
    runs: int = 1
    """How many run at once, and share `dollars`."""
    delegates: bool = False
    """Whether the agent has only the tool `research(input)`, which runs the usual agent."""

    def tool(self) -> Callable[[str], str]:
        def lookup(key: str) -> str:
            """Look a key up.

            Args:
                key: The key to look up.
            """
            time.sleep(self.stall)
            return "word" * self.jump if key == JUMP_KEY else f"Nothing under {key}."

        return lookup


@dataclass(frozen=True)
class Outcome:
    """What the caller of a guarded run got. `reason` is a field of the result, if any."""

    output: str = ""
    reason: str | None = None
    raised: str | None = None


Run = Callable[[], str]
AsyncRun = Callable[[], Awaitable[str]]
GuardedRun = Callable[[], Awaitable[Outcome]]
