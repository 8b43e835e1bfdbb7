"""The kernel's own program: `python -m react_agent.tools.python.program FOLDER MEMORY`.

Text goes to the real standard output, so that it stays in order with that of C code and of child
processes. All else goes into the reply, as JSON.
"""

import json
import os
import pickle
import re
import resource
import sys
import traceback
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from IPython.core.formatters import DisplayFormatter

from react_agent.artifacts import (
    MAX_SHOWN,
    Picture,
    Table,
    figure_of,
    is_picture,
    is_table,
    picture_of,
    table_of,
)
from react_agent.tools.python.variables import describe

_USUAL_MODULES = {"pd": "pandas", "np": "numpy", "plt": "matplotlib.pyplot"}
_MOST_FRAMES, _LONGEST_LINE, _LONGEST_ERROR, _MOST_VARIABLES = 3, 200, 1000, 40

_made: list[Table | Picture] = []
_unshown_figures: dict[Any, None] = {}


def note_figure(figure: Any) -> None:
    """pyplot calls this for each new figure, so one that is saved and closed is shown too."""
    _unshown_figures[figure] = None


def _keep(value: Any) -> Table | Picture | None:
    _unshown_figures.pop(figure_of(value), None)
    made = table_of(value) if is_table(value) else picture_of(value)
    if made and made not in _made and len(_made) < MAX_SHOWN:
        _made.append(made)
    return made


def _print(*values: Any, **options: Any) -> None:
    """`print`, except that a table is written out as CSV, and is shown to the user too."""
    if options.get("file") is None:
        values = tuple(_keep(value) if is_table(value) else value for value in values)
    print(*values, **options)


class _Formatter(DisplayFormatter):
    """Gets a cell's last value, and whatever `display` or `plt.show` is given."""

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> Any:
        figure = figure_of(obj[0] if isinstance(obj, list) and obj else obj)
        if figure is not None and figure is not obj:  # Such as what `plt.title` returns.
            note_figure(figure)
        elif is_picture(obj):
            _keep(obj)
        elif type(obj).__module__ == "numpy" and getattr(obj, "ndim", None) == 0:
            print(obj)  # Its `repr` is np.float64(1.5).
        else:
            _print(obj if is_table(obj) else repr(obj))
        return {}, {}


class Kernel(IPythonKernel):
    """Adds a `report` to each reply."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._shell = cast(Any, self.shell)
        self._shell.display_formatter = _Formatter(parent=self._shell)
        self._shell.showtraceback = self._shell.showsyntaxerror = lambda *args, **kwargs: None
        self._shell.push({"print": _print}, interactive=False)
        for path in sorted(Path(sys.argv[1]).glob("*.pickle")):
            name = path.name.split(".")[1]
            try:
                self._shell.user_ns[name] = pickle.loads(path.read_bytes())
            except Exception as error:
                sys.exit(f"The variable {name} cannot be loaded: {error!r}")

    async def do_execute(self, code: str, *args: Any, **kwargs: Any) -> Any:
        error = None
        try:
            self._import_usual_modules(code)
            await super().do_execute(code, *args, **kwargs)  # type: ignore[no-untyped-call]
            self._shell.last_execution_result.raise_error()
            for figure in [one for one in _unshown_figures if one.axes]:
                _keep(figure)
        except BaseException as raised:  # An interrupt may come before or after the code, too.
            error = _short_traceback(raised)
        report = {
            "artifacts": [*map(asdict, _made)],
            "error": error,
            "variables": self._variables(),
        }
        _made.clear()
        _unshown_figures.clear()
        # A reply that had a lone surrogate could not be sent.
        report = json.loads(json.dumps(report, ensure_ascii=False).encode(errors="replace"))
        return {"status": "ok", "execution_count": self.execution_count, "report": report}

    def _import_usual_modules(self, code: str) -> None:
        for name, module in _USUAL_MODULES.items():
            if name not in self._shell.user_ns and re.search(rf"\b{name}\.", code):
                self._shell.user_ns[name] = import_module(module)

    def _variables(self) -> list[str]:
        hidden, lines = self._shell.user_ns_hidden, []
        for name, value in [*self._shell.user_ns.items()]:
            with suppress(Exception):
                is_ours = name.startswith("_") or (name in hidden and hidden[name] is value)
                if not (is_ours or isinstance(value, ModuleType)):
                    lines.append(describe(name, value))
        return lines[-_MOST_VARIABLES:]


def _short_traceback(error: BaseException) -> str:
    """The last lines of the model's own code that were running, and the error."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [one for one in frames if re.search(r"ipykernel_\d+/\d+\.py$", one.filename)]
    lines = [f"Line {f.lineno}: {(f.line or '')[:_LONGEST_LINE]}" for f in own[-_MOST_FRAMES:]]
    if isinstance(error, SyntaxError):
        lines.append(f"Line {error.lineno}: {(error.text or '').strip()[:_LONGEST_LINE]}")
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    return "\n".join([*lines, f"{type(error).__name__}: {message}"[:_LONGEST_ERROR].strip(": ")])


def main() -> None:
    folder, memory = Path(sys.argv[1]), int(sys.argv[2])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS does not enforce this limit.
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    settings = Path(os.environ["MPLCONFIGDIR"])
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "matplotlibrc").write_text("figure.hooks: react_agent_kernel:note_figure")
    sys.modules["react_agent_kernel"] = sys.modules[__name__]
    IPKernelApp.launch_instance(
        ["-f", str(folder / "connection.json"), "--HistoryManager.enabled=False"],
        kernel_class=Kernel,
        outstream_class=None,
        hide_initial_ns=False,
    )


if __name__ == "__main__":
    main()
