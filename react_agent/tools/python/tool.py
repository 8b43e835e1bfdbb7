"""`python_tool`, which runs the model's code."""

import keyword
import os
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Literal

import cloudpickle
from langchain_core.tools import ArgsSchema, BaseTool, ToolException
from pydantic import BaseModel

from react_agent.documents import to_artifact_document
from react_agent.errors import SetupError, require
from react_agent.files import without_fence
from react_agent.redaction import describe_error
from react_agent.termination.enforcement import current_scope
from react_agent.termination.limits import check_limit
from react_agent.tools.python.sandbox import why_unavailable
from react_agent.tools.python.variables import describe

_DESCRIPTION = (
    "Run Python code, and get what it prints and the value of its last line. Variables are kept "
    "between calls. pd, np and plt are imported. The user sees each table and plot that you make."
)
_SMALLEST_MEMORY_MB = 512


def python_tool(
    variables: Mapping[str, Any] | None = None,
    folder: str | Path | None = None,
    *,
    timeout: float = 120,
    memory_mb: int = 4096,
    sandbox: bool = True,
) -> BaseTool:
    """A tool named `python`, which runs the model's code in an IPython kernel of its own.

    Each run, or each chat, gets a kernel with a copy of `variables` as they are now. The tables and
    plots that the code makes become artifacts. A call is interrupted after `timeout` seconds.

    bubblewrap confines the kernel: it has no network, none of your environment, and none of your
    files but those in `folder`, which it may change. Where bubblewrap does not work, or with
    `sandbox=False`, each call needs approval. The tool needs the `python` extra.
    """
    if os.name != "posix":
        raise SetupError("python_tool needs Linux, macOS or WSL.")
    require("ipykernel", extra="python")
    from react_agent.tools.python.kernel import KernelSetup

    check_limit("timeout", timeout)
    if memory_mb < _SMALLEST_MEMORY_MB:
        raise SetupError(f"memory_mb must be {_SMALLEST_MEMORY_MB} or more, not {memory_mb!r}.")
    if not isinstance(variables := {} if variables is None else variables, Mapping):
        raise SetupError('variables must be a dict of names and values, such as {"df": df}.')
    root = None if folder is None else Path(folder).expanduser().resolve()
    if root and not root.is_dir():
        raise SetupError(f"{folder} is not a folder. Give python_tool one that exists.")
    pickled = {name: _pickled(name, value) for name, value in variables.items()}
    fault = why_unavailable() if sandbox else "the sandbox is turned off"
    lines = [_DESCRIPTION + ("" if fault else " There is no network.")]
    if root:
        lines.append("The user's files are in the current directory.")
    if variables:
        lines.append("These variables already hold the user's data:")
        lines += [describe(name, value) for name, value in variables.items()]
    return PythonTool(
        description="\n  ".join(lines),
        setup=KernelSetup(pickled, root, int(memory_mb * 2**20), is_confined=not fault),
        seconds=timeout,
        approval_reason=fault and f"The code would run with no sandbox, because {fault}.",
    )


class _Arguments(BaseModel):
    code: str


class PythonTool(BaseTool):
    name: str = "python"
    args_schema: ArgsSchema | None = _Arguments
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"
    handle_tool_error: Any = True
    metadata: dict[str, Any] | None = {"sequential": True}  # noqa: RUF012

    setup: Any
    seconds: float
    approval_reason: str | None
    """While this is set, the tool runs nothing. A run that asks for approval calls a copy."""

    def _run(self, code: str) -> tuple[str, list[dict[str, Any]] | None]:
        from react_agent.tools.python.interpreter import Interpreter

        if self.approval_reason:
            raise ToolException(
                f"Not run: it needs approval, and nobody was asked. {self.approval_reason}"
            )
        code, new = without_fence(code), partial(Interpreter, self.setup, self.name)
        if workspace := getattr(current_scope.get(), "workspace", None):
            text, made = workspace.get(self.setup, new).run(code, self.seconds)
        else:  # Nothing says whose call this is, so it must share no variables with another.
            with closing(new()) as interpreter:
                text, made = interpreter.run(code, self.seconds)
        # A graph's checkpointer stores the artifact, so it is in JSON's types.
        return text, [*map(to_artifact_document, made)] or None


def _pickled(name: Any, value: Any) -> bytes:
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise SetupError(f"{name!r} cannot be the name of a Python variable.")
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise SetupError(
            f"The variable {name} cannot be sent to another process ({describe_error(error)})."
        ) from None
