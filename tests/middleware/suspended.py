"""An agent whose threads `threads_a88a088.sql` holds, as release a88a088 suspended them.

Run under that release, this module prints the file.
"""

import sqlite3

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import interrupt

from react_agent import Price, TerminationMiddleware
from react_agent.testing import ScriptedModel, tool_calls


def payer(connection, thread, paid):
    """It pays, and then makes a call that waits for a person in the way that `thread` names."""

    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return f"Paid {amount}"

    def confirm(amount: int) -> str:
        """Confirm a payment."""
        return interrupt("Sure?") if thread == "tool" else "Yes"

    def reply(sent):
        if "cannot use any more tools" in sent[-1].text:
            return "So far"
        return tool_calls(("confirm" if len(sent) == 3 else "pay", {"amount": len(sent)}))

    model = ScriptedModel(reply)
    limits = TerminationMiddleware(max_iterations=3, prices={"scripted": Price(1000, 1000)})
    review = [HumanInTheLoopMiddleware({"confirm": True})] if thread == "review" else []
    saver = SqliteSaver(connection)
    graph = create_agent(model, [pay, confirm], middleware=[limits, *review], checkpointer=saver)
    return graph, model, limits.monitor


if __name__ == "__main__":
    database = sqlite3.connect(":memory:", check_same_thread=False)
    for name in ("review", "tool"):
        question = {"messages": [("user", "Pay up")]}
        payer(database, name, [])[0].invoke(question, {"configurable": {"thread_id": name}})
    print("\n".join(database.iterdump()))
