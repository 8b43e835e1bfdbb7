"""Cuts short a call on the main thread, as Ctrl-C would, without moving it to another thread.

A tool may hold something that works only on its caller's thread, such as a sqlite connection.
Python can break into a blocked call on the main thread alone, and only by a signal.
"""

import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from react_agent.runtime.cancellation import CallToken, CancelScope, CancelToken, PassiveToken
from react_agent.runtime.effects import Call
from react_agent.runtime.threads import start_job

_SIGNAL: Any = getattr(signal, "SIGURG", None)  # It is ignored by default. Windows lacks it.
_AGAIN_AFTER = 0.4  # A call's cleanup may hang too, as when it joins a thread.

_under_way: list[CancelScope] = []
"""The scopes of the main thread's calls, with the innermost last."""


class RemoteToken(CancelToken):
    """The token by which another process can cancel a run."""

    is_users = False

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            start_job(_interrupt_until_ended)
            super().cancel()


class _InlineToken(CallToken, PassiveToken):
    """That of a call on the main thread, which leaves the calls inside it on that thread too."""


class _Interrupted(BaseException):
    """Neither a tool's `except Exception` nor `with_retry` can swallow it."""


def needs_only_interrupts(scope: CancelScope) -> bool:
    """Whether this is the main thread, and only a `RemoteToken` could make a driver give up."""
    others = tuple(token for token in scope.tokens if not isinstance(token, RemoteToken))
    return _on_main_thread() and not CancelScope(scope.clock, others).bounded


def interruptibly(call: Call, scope: CancelScope, attempt: Callable[[CancelScope], Any]) -> None:
    """Make a call here with `attempt`. On the main thread, a `RemoteToken` can abandon it."""
    is_remote = any(isinstance(token, RemoteToken) for token in scope.tokens)
    if not (is_remote and _SIGNAL and _on_main_thread()):
        call.value, call.error = attempt(scope)
        return
    token, depth = _InlineToken(), len(_under_way)

    def interrupt(*_: object) -> None:
        if scope.cancelled and len(_under_way) > depth:
            call.abandoned = True
            raise _Interrupted

    previous = signal.signal(_SIGNAL, interrupt)
    try:
        _under_way.append(scope)
        interrupt()
        call.value, call.error = attempt(CancelScope(scope.clock, (*scope.tokens, token)))
    except _Interrupted:  # The signal came just before the call, or just after it.
        pass
    finally:
        del _under_way[depth:]
        signal.signal(_SIGNAL, previous or signal.SIG_DFL)
    if call.abandoned:
        call.value = call.error = None
        token.cancel()


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _interrupt_until_ended() -> None:
    while any(scope.cancelled for scope in _under_way[-1:]):
        signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
        time.sleep(_AGAIN_AFTER)
