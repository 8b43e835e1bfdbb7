"""The driver's side of a worker: a long-lived process that does one job at a time."""

import json
import select
import subprocess
from typing import Any

from benchmarks.peers.roster import ENVIRONMENT, ROOT, Contender

START_TIMEOUT = 120


class WorkerError(Exception):
    """A job crashed, failed its check, or ran out of time. The message is fit for a table."""


class Worker:
    def __init__(self, contender: Contender, timeout: float) -> None:
        self.contender, self.timeout = contender, timeout
        self._process: subprocess.Popen[str] | None = None

    def ask(self, job: str, **arguments: Any) -> dict[str, Any]:
        if self._process is None:
            self._start()
        print(json.dumps([job, arguments]), file=self._process.stdin, flush=True)
        return self._reply(self.timeout)

    def stop(self) -> None:
        """End the process. The next job starts a fresh one."""
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _start(self) -> None:
        who = self.contender
        self._process = subprocess.Popen(
            [who.python, "-m", "benchmarks.peers.jobs", who.module, json.dumps(who.options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=ROOT,
            env=ENVIRONMENT,
        )
        self._reply(START_TIMEOUT)

    def _reply(self, timeout: float) -> dict[str, Any]:
        ready, _, _ = select.select([self._process.stdout], [], [], timeout)
        if ready and (line := self._process.stdout.readline()):
            return json.loads(line)
        self.stop()
        raise WorkerError("failed: see stderr" if ready else f"over {timeout:g} s")
