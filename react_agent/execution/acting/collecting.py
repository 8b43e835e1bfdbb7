"""Collects what one call of a tool makes for the caller, such as the plots that it draws."""

import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from react_agent.artifacts import MAX_SHOWN, Picture, Table, figure_of
from react_agent.execution.previews import artifacts_in, render_now, shown_in
from react_agent.execution.state import Outcome
from react_agent.records import StepStatus

_FIGURE_HOOK = f"{__name__}:note_figure"
_drawn: ContextVar[list[Any] | None] = ContextVar("react_agent_drawn_figures", default=None)


def note_figure(figure: Any) -> None:
    """pyplot calls this for each new figure, in the context of the code that asked for it."""
    if (drawn := _drawn.get()) is not None:
        drawn.append(figure)


class Collector:
    """A figure counts if the tool returns it, or if it draws it with pyplot."""

    def __init__(self) -> None:
        self._drawn: list[Any] = []
        self._shown: list[Picture] = []
        self._made: list[Any] = []

    def watching(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(self._call, function)

    def added_to(self, outcome: Outcome) -> Outcome:
        """The outcome, with the artifacts that cannot be told from the result that it has."""
        if not self._made or outcome.status is not StepStatus.OK:
            return outcome
        known = [*shown_in(outcome.artifacts)]
        new = {id(one): one for one in self._made if not any(_same(one, k) for k in known)}
        return replace(outcome, artifacts=[*outcome.artifacts, *new.values()])

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._drawing():
            value = function(*args, **kwargs)
        return self._await(value) if isinstance(value, Awaitable) else self._collect(value)

    async def _await(self, awaitable: Awaitable[Any]) -> Any:
        with self._drawing():
            value = await awaitable
        return self._collect(value)

    def _collect(self, value: Any) -> Any:
        drawn = [figure for figure in self._drawn if figure.axes]
        self._made = [*self._shown, *shown_in(artifacts_in(value)), *drawn]
        for figure in [*dict.fromkeys(filter(figure_of, self._made))][:MAX_SHOWN]:
            render_now(figure)
            _close_in_notebook(figure)
        return value

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        has_hook, publisher, outer = _add_figure_hook(), _notebook_publisher(), _drawn.get()
        _drawn.set(self._drawn)
        if publisher:
            publisher.register_hook(self._withhold_figure)
        _under_way.add(self)
        number, began_alone = next(_calls), len(_under_way) == 1
        try:
            yield
        finally:
            _under_way.discard(self)
            _drawn.set(outer)
            if publisher:
                publisher.unregister_hook(self._withhold_figure)
            # If the tool ran alone and was the first to import matplotlib, all figures are its own.
            pyplot: Any = None if has_hook else sys.modules.get("matplotlib.pyplot")
            if hasattr(pyplot, "get_fignums") and began_alone and next(_calls) == number + 1:
                self._drawn += map(pyplot.figure, pyplot.get_fignums())
            for figure in self._drawn:
                _close_in_notebook(figure)

    def _withhold_figure(self, message: dict[str, Any]) -> dict[str, Any] | None:
        """Keep a tool's `plt.show()` from putting its figure under a notebook's cell."""
        data = message["content"].get("data", {})
        if _drawn.get() is not self._drawn or not data.get("text/plain", "").startswith("<Figure"):
            return message
        if not self._drawn:  # It was made before the hook was there.
            if "image/png" not in data:
                return message
            self._shown.append(Picture("image/png", data["image/png"].strip()))
        return None


_under_way: set[Collector] = set()
_calls = count()


def _add_figure_hook() -> bool:
    """Returns false if nobody has imported matplotlib yet."""
    settings = getattr(sys.modules.get("matplotlib"), "rcParams", {})
    if (hooks := settings.get("figure.hooks")) is not None and _FIGURE_HOOK not in hooks:
        settings["figure.hooks"] = [*hooks, _FIGURE_HOOK]
    return hooks is not None


def _notebook_publisher() -> Any:
    shell: Any = getattr(sys.modules.get("ipykernel.zmqshell"), "ZMQInteractiveShell", None)
    running = shell and sys.modules["IPython"].get_ipython()
    return running.display_pub if shell and isinstance(running, shell) else None


def _same(one: Any, other: Any) -> bool:
    is_plain = type(one) is type(other) and isinstance(one, Table | Picture)
    return bool(one == other) if is_plain else one is other


def _close_in_notebook(figure: Any) -> None:
    """A notebook shows and closes all open figures when a cell ends. A script may need them yet."""
    if figure.canvas.manager and "inline" in sys.modules["matplotlib"].get_backend():
        sys.modules["matplotlib.pyplot"].close(figure)
