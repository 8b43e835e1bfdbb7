"""The support agent, and the type of its answers."""

import os
from typing import Literal

from pydantic import BaseModel

from examples.support_service.shop import list_orders, refund, search_help
from react_agent import ReActExecutor, RunRecord, TerminationMonitor, load_model


class Ticket(BaseModel):
    status: Literal["solved", "waiting", "escalated"]
    reply: str


def fallback(record: RunRecord) -> Ticket:
    """What the customer gets when the model has given no answer."""
    if record.pending:
        return Ticket(status="waiting", reply="A colleague will check your refund shortly.")
    return Ticket(status="escalated", reply="I have passed your question on to a colleague.")


def build_agent() -> ReActExecutor:
    model = load_model()  # The embedded model, unless REACT_AGENT_MODEL names another.
    return ReActExecutor.from_llm(
        model,
        [list_orders, refund, search_help],
        name="support",
        instructions="You are the support agent of a shop. Write a short reply to the customer.",
        response_format=Ticket,
        fallback=fallback,
        # A model that is told to wrap up may claim a refund that it never made.
        early_stopping_method="force",
        require_approval=[refund],
        summarizer=model,
        monitor=TerminationMonitor(os.environ.get("SUPPORT_DB", "support.db")),
    )
