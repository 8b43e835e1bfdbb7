"""Keeps this process's locks and connections usable in a child that is forked from it."""

import os
import threading
from collections.abc import Callable


def after_fork(function: Callable[[], object]) -> None:
    """Have `function` called in every forked child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


def fork_safe_lock() -> threading.RLock:
    """A reentrant lock for a module's state. A fork waits for it, so no child finds it locked."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
