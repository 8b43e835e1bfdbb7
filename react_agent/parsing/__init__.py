"""Parses a model's reply into a tool call or a final answer."""

from react_agent.parsing.closing import asks_for_action, closing_answer
from react_agent.parsing.confidence import split_confidence
from react_agent.parsing.parser import ReActOutputParser
from react_agent.parsing.thoughts import thought_of

__all__ = [
    "ReActOutputParser",
    "asks_for_action",
    "closing_answer",
    "split_confidence",
    "thought_of",
]
