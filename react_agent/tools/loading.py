"""Finds the tools in a Python file, a folder of them, or an `mcpServers` file."""

import inspect
from pathlib import Path
from types import ModuleType
from typing import Any

from langchain_core.tools import BaseTool

from react_agent.errors import SetupError
from react_agent.tools.adapt import as_tools
from react_agent.tools.importing import FolderImporter
from react_agent.tools.mcp import MCPTools


def load_tools(path: str | Path) -> list[BaseTool]:
    """The tools of a `.py` file, a folder of those, or a `.json` file of MCP servers.

    A file offers what its `__all__` names. Without one, it offers its own public functions that
    have a docstring, and its tool objects, lists of tools and toolkits, even imported ones. In a
    folder, subfolders and files whose names start with `_` are skipped. Loading runs the code, or
    starts the servers, so name only what you trust.

    The files can import each other, and `sys.path` is not changed. `from . import helpers` always
    works. `import helpers` works at the top of a file, unless an installed module has that name.
    cloudpickle can send the tools to other processes, together with those helpers.

    A file that fails to load, a lack of tools and two tools of one name each raise `SetupError`.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise SetupError(f"Cannot load tools from {path}: there is no such file or folder.")
    if path.is_dir():
        files = [file for file in sorted(path.glob("*.py")) if not file.name.startswith(("_", "."))]
        tools = _from_files(path, files)
    elif path.suffix == ".py":
        tools = _from_files(path.parent, [path])
    elif path.suffix.lower() == ".json":
        return MCPTools(path).get_tools()
    else:
        raise SetupError(f"Cannot load tools from {path}. Give a .py or .json file, or a folder.")
    if not tools:
        raise SetupError(f"There are no tools in {path}. Write a public function with a docstring.")
    return tools


def _from_files(parent: Path, files: list[Path]) -> list[BaseTool]:
    found: dict[str, tuple[BaseTool, Path]] = {}
    with FolderImporter(parent) as importer:
        for file in files:
            with importer.reporting_errors(file):
                tools = as_tools(_exported(importer.import_file(file)))
            # A file may hold both a toolkit and that toolkit's tools.
            for tool in {(tool.name, tool.description): tool for tool in tools}.values():
                first, first_file = found.setdefault(tool.name, (tool, file))
                if first is not tool:
                    raise SetupError(
                        f"Two tools are named {tool.name}, in {first_file} and {file}. Rename one."
                    )
    return [tool for tool, _ in found.values()]


def _exported(module: ModuleType) -> list[Any]:
    """The values that `load_tools` takes from a module, as its docstring describes."""
    if hasattr(module, "__all__"):
        return [getattr(module, name) for name in module.__all__]
    public = [value for name, value in vars(module).items() if not name.startswith("_")]
    tools = as_tools(filter(_holds_tools, public))
    # A function that one of these tools wraps must not become a second tool.
    wrapped = {id(getattr(tool, slot, None)) for tool in tools for slot in ("func", "coroutine")}
    functions = [
        value
        for value in public
        if inspect.isroutine(value)
        and getattr(value, "__module__", None) == module.__name__
        and inspect.getdoc(value)
        and id(value) not in wrapped
    ]
    return [*functions, *tools]


def _holds_tools(value: Any) -> bool:
    """Whether this is a tool, a toolkit or a list of tools."""
    if isinstance(value, list | tuple):
        return all(isinstance(item, BaseTool) for item in value)
    return isinstance(value, BaseTool) or hasattr(type(value), "get_tools")
