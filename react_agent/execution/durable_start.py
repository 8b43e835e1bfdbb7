"""How a durable run was first called, which goes on applying when it is resumed."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from langchain_core.messages import (
    BaseMessage,
    convert_to_messages,
    message_to_dict,
    messages_from_dict,
)

from react_agent.documents import check_format
from react_agent.execution.settings import RunSettings
from react_agent.execution.state_format import FORMAT
from react_agent.metering.shared import stored_caps
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.storage.balances import BudgetId
from react_agent.termination.caps import Cap
from react_agent.termination.limits import Limits


@dataclass(frozen=True)
class Start:
    inputs: dict[str, Any]
    limits: Limits
    """Those of the call itself, as opposed to the executor's."""
    budgets: dict[BudgetId, Decimal]
    """The caps of those of the call's shared budgets that are in the run's own database."""
    require_approval: Collection[str]
    tags: list[str]
    caller_data: Any

    def applied_to(self, settings: RunSettings) -> RunSettings:
        """A later call's settings, with the first call's guards added.

        A budget that the later call names again has the new cap, which may have been raised.
        """
        limits, monitor = self.limits, settings.monitor
        named_again = budgets_in(monitor, settings.limits)
        for (name, per), cap in self.budgets.items():
            if (name, per) not in named_again:
                limits &= monitor.budget(name, cap, per).limits  # type: ignore[arg-type]
        joined = settings.joined([Cap(limits)])
        joined.require_approval = list({*settings.require_approval, *self.require_approval})
        return joined

    def to_document(self) -> dict[str, Any]:
        limits = self.limits
        return {
            "format": FORMAT,
            "inputs": {name: _stored_input(value) for name, value in self.inputs.items()},
            "limits": {
                "max_iterations": limits.max_iterations,
                "max_execution_time": limits.max_execution_time,
                **{n: float(cap) if n == "max_cost" else cap for n, cap in limits.caps.items()},
            },
            "budgets": [[*budget, str(cap)] for budget, cap in self.budgets.items()],
            "require_approval": list(self.require_approval),
            "tags": self.tags,
            "caller_data": self.caller_data,
        }

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Start:
        check_format(document.get("format"), FORMAT)
        return cls(
            {name: _read_input(value) for name, value in document["inputs"].items()},
            Limits(**document["limits"]),
            {BudgetId(name, per): Decimal(cap) for name, per, cap in document["budgets"]},
            document["require_approval"],
            document["tags"],
            document["caller_data"],
        )


def budgets_in(monitor: TerminationMonitor, limits: Limits) -> dict[BudgetId, Decimal]:
    """The caps of the shared budgets among `limits` that this monitor's store keeps."""
    caps = stored_caps(limits.shared).items()
    return {
        account.id: cap for account, cap in caps if account.ledger.location == monitor._location
    }


def _stored_input(value: Any) -> dict[str, Any]:
    if isinstance(value, list) and any(isinstance(item, BaseMessage) for item in value):
        return {"messages": [message_to_dict(message) for message in convert_to_messages(value)]}
    return {"value": value.content if isinstance(value, BaseMessage) else value}


def _read_input(stored: dict[str, Any]) -> Any:
    return messages_from_dict(stored["messages"]) if "messages" in stored else stored["value"]
