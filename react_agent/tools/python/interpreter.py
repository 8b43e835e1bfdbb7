"""The Python of one run or one chat: its kernel, and what the model is told of it."""

import threading
import time

from langchain_core.tools import ToolException

from react_agent.artifacts import Picture, Table
from react_agent.errors import FatalToolError
from react_agent.runtime.cancellation import halt_if_abandoned, is_abandoned
from react_agent.tools.python.kernel import (
    MAX_OUTPUT,
    Kernel,
    KernelGone,
    KernelSetup,
    Output,
    Report,
)

_GONE = "The variables that you defined are gone."
_NO_OUTPUT = "The code ran, and showed nothing. To see a value, put it on the last line."
_PICTURE = "[A picture was made, and the user can see it.]"


class Interpreter:
    """The kernel starts with the first call, and again after it was lost."""

    def __init__(self, setup: KernelSetup, tool_name: str) -> None:
        self._setup, self._tool_name = setup, tool_name
        self._one_at_a_time = threading.Lock()
        self._kernel: Kernel | None = None
        self._is_closed = False
        self._given: list[str] = []
        self._variables: list[str] = []
        self._news = ""
        """What became of a call that nobody waited for. The model's next call reports it."""

    def run(self, code: str, seconds: float) -> tuple[str, list[Table | Picture]]:
        """What the model reads, and the artifacts. Raises `ToolException` if the code failed."""
        with self._one_at_a_time:
            halt_if_abandoned()
            kernel, output = self._live_kernel(), Output()
            halt_if_abandoned()  # The kernel is left to start, so that the next call has it.
            ends_at = time.monotonic() + seconds
            try:
                report = kernel.execute(
                    code, output, lambda: is_abandoned() or time.monotonic() > ends_at
                )
            except KernelGone as gone:
                self._kernel, self._variables = None, []
                self._news = f"{gone} {_GONE}"
                raise ToolException(self._with_news(str(output))) from None
            self._variables = report.variables
            if report.error is not None:
                raise ToolException(self._with_news(str(output), self._explain(report, seconds)))
            pictures = [_PICTURE for one in report.artifacts if isinstance(one, Picture)]
            lines = [*filter(None, [str(output), *pictures])] or [_NO_OUTPUT]
            return self._with_news(*lines), report.artifacts

    def reminder(self) -> str:
        defined = [line for line in self._variables if line not in self._given]
        if self._news or not defined:
            return self._news and f"(Note from the tool {self._tool_name}: {self._news})"
        return f"(The tool {self._tool_name} still has your variables: {_listed(defined)}.)"

    def close(self) -> None:
        self._is_closed = True
        kernel, self._kernel = self._kernel, None
        if kernel:
            kernel.kill()

    def _live_kernel(self) -> Kernel:
        if (kernel := self._kernel) and kernel.is_alive:
            return kernel
        if kernel:
            self._news = f"Python was started again. {_GONE}"
        self._kernel = kernel = Kernel(self._setup)
        if self._is_closed:
            self.close()
        try:
            self._given = self._variables = kernel.wait_until_ready().variables
        except BaseException as error:
            self._kernel = None
            kernel.kill()
            if isinstance(error, KernelGone):
                raise FatalToolError(f"Python did not start. {error}") from None
            raise
        return kernel

    def _with_news(self, *lines: str) -> str:
        text = "\n".join(filter(None, [self._news, *lines]))
        if not is_abandoned():
            self._news = ""
        return text

    def _explain(self, report: Report, seconds: float) -> str:
        error = (report.error or "")[:MAX_OUTPUT]
        advice = {
            "NameError": f"The variables are: {_listed(report.variables) or 'none'}.",
            "MemoryError": f"Python may use {self._setup.memory_bytes >> 20:,} MB.",
            "KeyboardInterrupt": (
                f"The code was interrupted, since a call may take {seconds:g} s. "
                "The variables are still there."
            ),
        }
        kind = error.rpartition("\n")[2].partition(":")[0]
        return f"{error}\n{advice.get(kind, '')}".strip()


def _listed(variables: list[str]) -> str:
    return "; ".join(variables)[:MAX_OUTPUT]
