"""Tests agents with no provider: on a scripted model, or on the record of a real run."""

from react_agent.testing.as_test import load_record, stand_in_agent
from react_agent.testing.playback import ReplayError
from react_agent.testing.replaying import ReplayResult, replay
from react_agent.testing.scripted import ScriptedModel, action, answer, tool_calls

__all__ = [
    "ReplayError",
    "ReplayResult",
    "ScriptedModel",
    "action",
    "answer",
    "load_record",
    "replay",
    "stand_in_agent",
    "tool_calls",
]
