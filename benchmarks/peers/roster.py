"""Who takes part, and the environment that each runs in."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
VENVS = Path(__file__).parent / ".venvs"

# Workers get none of the caller's keys, proxies or tracing settings.
ENVIRONMENT = {
    **{name: os.environ[name] for name in ("PATH", "HOME", "SYSTEMROOT") if name in os.environ},
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "AGNO_TELEMETRY": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    packages: tuple[str, ...]
    """What to install, and to report the versions of."""
    statement: str = ""
    """The import to time."""
    options: dict[str, Any] = field(default_factory=dict)
    """These make it a variant of another contender, which is measured only for speed."""

    @property
    def python(self) -> Path:
        return VENVS / self.module / "bin" / "python"

    def install(self) -> None:
        """Make its own environment, unless that is there. Delete the folder to upgrade."""
        # Peers on LangChain get our version of it, so that they stand on the same floor.
        wanted = [f"{p}=={version(p)}" if p.startswith("langchain") else p for p in self.packages]
        wanted = [f"--editable={ROOT}" if p == "react-agent" else p for p in wanted]
        venv, note = VENVS / self.module, f"{sys.version} {wanted}"
        stamp = venv / "installed"
        if stamp.exists() and stamp.read_text() == note:
            return
        uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
        if uv is None:
            raise SystemExit("Installing the peers needs uv: run `make benchmark`.")
        print(f"Installing {' '.join(wanted)}", file=sys.stderr)
        subprocess.run([uv, "venv", "-q", "--clear", "-p", sys.executable, venv], check=True)
        subprocess.run(
            [
                uv,
                "pip",
                "install",
                "-q",
                "--compile-bytecode",
                "-p",
                self.python,
                "psutil",
                *wanted,
            ],
            check=True,
        )
        stamp.write_text(note)


_CORE = ("langchain-core", "langchain-openai")
_OURS = ("react-agent", *_CORE)
_STOCK = ("langchain-classic", *_CORE)

CONTENDERS = [
    Contender("floor", "floor", _CORE),
    Contender("floor-listener", "floor", _CORE, options={"listener": True}),
    Contender("ours", "ours", _OURS, "from react_agent import ReActExecutor"),
    Contender("ours-listener", "ours", _OURS, options={"listener": True}),
    Contender("ours-sqlite", "ours", _OURS, options={"stored": True}),
    Contender("stock", "stock", _STOCK, "from langchain_classic.agents import AgentExecutor"),
    Contender(
        "create_agent",
        "create_agent",
        ("langchain", "langgraph", *_CORE),
        "from langchain.agents import create_agent",
    ),
    Contender(
        "create_agent-ours",
        "middleware",
        ("langchain", "langgraph", *_OURS),
        "from react_agent import TerminationMiddleware",
    ),
    Contender(
        "pydantic-ai", "pydantic_ai", ("pydantic-ai-slim[openai]",), "from pydantic_ai import Agent"
    ),
    Contender(
        "pydantic-ai-harness",
        "harness",
        ("pydantic-ai-harness", "pydantic-ai-slim[openai]"),
        "from pydantic_ai_harness import WrapUpAtLimits",
    ),
    Contender(
        "openai-agents", "openai_agents", ("openai-agents",), "from agents import Agent, Runner"
    ),
    Contender(
        "smolagents",
        "smolagents",
        ("smolagents[openai]",),
        "from smolagents import ToolCallingAgent",
    ),
    Contender("agno", "agno", ("agno[openai]",), "from agno.agent import Agent"),
]
