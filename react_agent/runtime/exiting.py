"""Finishes unsaved work when the process exits."""

from collections.abc import Callable
from multiprocessing.util import Finalize

from react_agent.forking import after_fork

_registered: dict[Callable[[], object], Finalize] = {}


def at_exit(function: Callable[[], object]) -> None:
    """Have `function` called when this process exits, however often that is asked for.

    Unlike `atexit`, this also works in a multiprocessing worker. A forked child has to ask again.
    """
    if function not in _registered:
        _registered[function] = Finalize(None, function, exitpriority=0)


after_fork(_registered.clear)
