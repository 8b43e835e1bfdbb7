"""Chat models by name: the embedded one, OpenAI-compatible servers and other providers."""

from react_agent.models.diagnosis import explain_model_error
from react_agent.models.loading import load_model

__all__ = ["explain_model_error", "load_model"]
