"""A private name of LangChain or LangGraph may go in any release, so one file has them all."""

import ast
from pathlib import Path

import pytest

import react_agent

PACKAGE = Path(react_agent.__file__).parent


def private_imports(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names += [prefix + alias.name for alias in node.names]
    return [name for name in names if name.startswith(("langchain", "langgraph")) and "._" in name]


def test_only_one_file_of_the_middleware_imports_private_names():
    files = [file for file in PACKAGE.rglob("*.py") if private_imports(file.read_bytes())]
    assert set(files) <= {PACKAGE / "middleware/private.py"}


@pytest.mark.parametrize(
    "source",
    [
        "import langgraph._internal",
        "from langchain_core.utils._merge import merge_lists",
        "def later():\n    from langchain_openai.chat_models.base import (One, _other as other)",
    ],
)
def test_each_form_of_import_is_found(source):
    assert len(private_imports(source)) == 1
