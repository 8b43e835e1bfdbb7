"""Shows other processes that this one is alive."""

import threading
import time
from collections.abc import Callable

from react_agent.storage.forking import PerProcess


class Heartbeat(PerProcess):
    """Calls `beat` every `seconds`, from each `start` until it returns False. It must not block."""

    _is_beating: bool

    def __init__(self, seconds: float, beat: Callable[[], bool]) -> None:
        self._seconds, self._beat = seconds, beat
        super().__init__()

    def start(self) -> None:
        with self._lock:
            if not self._is_beating:
                threading.Thread(None, self._serve, "react-agent-heartbeat", daemon=True).start()
            self._is_beating = self._was_started = True

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._is_beating = self._was_started = False

    def _serve(self) -> None:
        while True:
            time.sleep(self._seconds)
            self._was_started = False
            goes_on = self._beat()
            with self._lock:
                if not (goes_on or self._was_started):
                    self._is_beating = False
                    return
