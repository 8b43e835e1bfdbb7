"""A ReAct executor for LangChain.

Every run ends on time and within budget, with the best answer available and a recorded reason.
Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from react_agent.batch.batch import run_batch as run_batch
    from react_agent.batch.results import compare_batches as compare_batches
    from react_agent.chat.chat import Chat as Chat
    from react_agent.errors import FatalToolError as FatalToolError
    from react_agent.errors import SetupError as SetupError
    from react_agent.execution.executor import ReActExecutor as ReActExecutor
    from react_agent.metering.prices import Price as Price
    from react_agent.middleware.middleware import TerminationMiddleware as TerminationMiddleware
    from react_agent.models import load_model as load_model
    from react_agent.monitoring.monitor import TerminationMonitor as TerminationMonitor
    from react_agent.parsing import ReActOutputParser as ReActOutputParser
    from react_agent.records import Approval as Approval
    from react_agent.records import Progress as Progress
    from react_agent.records import RunRecord as RunRecord
    from react_agent.records import Step as Step
    from react_agent.records import Stop as Stop
    from react_agent.records import StopReason as StopReason
    from react_agent.records import Usage as Usage
    from react_agent.runtime.cancellation import CancelToken as CancelToken
    from react_agent.termination.caps import CallBasedTermination as CallBasedTermination
    from react_agent.termination.caps import CostBasedTermination as CostBasedTermination
    from react_agent.termination.caps import MaxIterationsCallback as MaxIterationsCallback
    from react_agent.termination.caps import TimeoutCallback as TimeoutCallback
    from react_agent.termination.caps import TokenBasedTermination as TokenBasedTermination
    from react_agent.termination.conditions import Condition as Condition
    from react_agent.termination.confidence import (
        ConfidenceBasedTermination as ConfidenceBasedTermination,
    )
    from react_agent.termination.content import ContentBasedTermination as ContentBasedTermination
    from react_agent.termination.presets import Preset as Preset
    from react_agent.termination.repetition import RepetitionTermination as RepetitionTermination
    from react_agent.termination.resources import (
        ResourceBasedTermination as ResourceBasedTermination,
    )
    from react_agent.tools.calculator import calculator as calculator
    from react_agent.tools.clock import current_time as current_time
    from react_agent.tools.folder import file_tools as file_tools
    from react_agent.tools.loading import load_tools as load_tools
    from react_agent.tools.mcp import MCPTools as MCPTools
    from react_agent.tools.search import web_search as web_search
    from react_agent.workflow.iteration import IterationConfig as IterationConfig
    from react_agent.workflow.nodes import register_node as register_node
    from react_agent.workflow.review_loop import ReviewLoop as ReviewLoop
    from react_agent.workflow.reviews import Review as Review
    from react_agent.workflow.workflow import Workflow as Workflow

_HOMES = {
    "Approval": "records",
    "CallBasedTermination": "termination.caps",
    "CancelToken": "runtime.cancellation",
    "Chat": "chat.chat",
    "Condition": "termination.conditions",
    "ConfidenceBasedTermination": "termination.confidence",
    "ContentBasedTermination": "termination.content",
    "CostBasedTermination": "termination.caps",
    "FatalToolError": "errors",
    "IterationConfig": "workflow.iteration",
    "MCPTools": "tools.mcp",
    "MaxIterationsCallback": "termination.caps",
    "Preset": "termination.presets",
    "Price": "metering.prices",
    "Progress": "records",
    "ReActExecutor": "execution.executor",
    "ReActOutputParser": "parsing",
    "RepetitionTermination": "termination.repetition",
    "ResourceBasedTermination": "termination.resources",
    "Review": "workflow.reviews",
    "ReviewLoop": "workflow.review_loop",
    "RunRecord": "records",
    "SetupError": "errors",
    "Step": "records",
    "Stop": "records",
    "StopReason": "records",
    "TerminationMiddleware": "middleware.middleware",
    "TerminationMonitor": "monitoring.monitor",
    "TimeoutCallback": "termination.caps",
    "TokenBasedTermination": "termination.caps",
    "Usage": "records",
    "Workflow": "workflow.workflow",
    "calculator": "tools.calculator",
    "compare_batches": "batch.results",
    "current_time": "tools.clock",
    "file_tools": "tools.folder",
    "load_model": "models",
    "load_tools": "tools.loading",
    "register_node": "workflow.nodes",
    "run_batch": "batch.batch",
    "web_search": "tools.search",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
