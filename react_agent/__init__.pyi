# The public names. Type checkers read this file, and so does `__init__.py`.
from .batch.batch import run_batch as run_batch
from .batch.comparison import compare_batches as compare_batches
from .batch.graders.model import llm_grader as llm_grader
from .chat.chat import Chat as Chat
from .errors import FatalToolError as FatalToolError
from .errors import SetupError as SetupError
from .execution.executor import ReActExecutor as ReActExecutor
from .execution.sub_agents import remaining as remaining
from .guarding.guarded import guard as guard
from .metering.prices import Price as Price
from .middleware.middleware import TerminationMiddleware as TerminationMiddleware
from .models import load_model as load_model
from .monitoring.monitor import TerminationMonitor as TerminationMonitor
from .parsing import ReActOutputParser as ReActOutputParser
from .records import Approval as Approval
from .records import Progress as Progress
from .records import RunRecord as RunRecord
from .records import Step as Step
from .records import Stop as Stop
from .records import StopReason as StopReason
from .records import Usage as Usage
from .runtime.cancellation import CancelToken as CancelToken
from .termination.caps import CallBasedTermination as CallBasedTermination
from .termination.caps import CostBasedTermination as CostBasedTermination
from .termination.caps import MaxIterationsCallback as MaxIterationsCallback
from .termination.caps import TimeoutCallback as TimeoutCallback
from .termination.caps import TokenBasedTermination as TokenBasedTermination
from .termination.conditions import Condition as Condition
from .termination.confidence import (
    ConfidenceBasedTermination as ConfidenceBasedTermination,
)
from .termination.content import ContentBasedTermination as ContentBasedTermination
from .termination.presets import Preset as Preset
from .termination.repetition import RepetitionTermination as RepetitionTermination
from .termination.resources import (
    ResourceBasedTermination as ResourceBasedTermination,
)
from .tools.calculator import calculator as calculator
from .tools.clock import current_time as current_time
from .tools.folder import file_tools as file_tools
from .tools.loading import load_tools as load_tools
from .tools.mcp import MCPTools as MCPTools
from .tools.python.tool import python_tool as python_tool
from .tools.search import web_search as web_search
from .workflow.iteration import IterationConfig as IterationConfig
from .workflow.nodes import register_node as register_node
from .workflow.review_loop import ReviewLoop as ReviewLoop
from .workflow.reviews import Review as Review
from .workflow.workflow import Workflow as Workflow
