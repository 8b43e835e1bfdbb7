"""The shop that the agent works for: its orders, its help articles, and the tools over them."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Annotated

from langchain.tools import ToolRuntime
from langchain_core.tools import InjectedToolArg, ToolException, tool

_TABLES = """
CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer TEXT, item TEXT, price REAL);
CREATE TABLE IF NOT EXISTS refunds (order_id INTEGER, amount REAL);
INSERT OR IGNORE INTO orders VALUES (17, 'alice', 'teapot', 25), (18, 'bob', 'kettle', 40);
"""
ARTICLES = [
    "Returns: you can return an item within 30 days.",
    "Shipping: orders arrive in 3 to 5 working days.",
    "Refunds: a refund reaches your card within a week of its approval.",
]


@dataclass(frozen=True)
class Customer:
    """The context of a run. It comes from the request, and never from the model."""

    customer_id: str


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect("shop.db")) as connection, connection:
        connection.executescript(_TABLES)
        yield connection


@tool
def list_orders(runtime: ToolRuntime[Customer]) -> str:
    """List the customer's orders, with their numbers and prices."""
    with _database() as db:
        query = "SELECT id, item, price FROM orders WHERE customer = ?"
        rows = db.execute(query, [runtime.context.customer_id]).fetchall()
    return "\n".join(f"Order {order}: {item}, ${price:.2f}" for order, item, price in rows)


@tool
def refund(order: int, amount: float, customer_id: Annotated[str, InjectedToolArg]) -> str:
    """Refund an amount in dollars for one of the customer's orders."""
    with _database() as db:
        db.execute("BEGIN IMMEDIATE")
        query = """
            SELECT price - (SELECT total(amount) FROM refunds WHERE order_id = id)
            FROM orders WHERE id = ? AND customer = ?
        """
        if (row := db.execute(query, [order, customer_id]).fetchone()) is None:
            raise ToolException(f"This customer has no order {order}.")
        if not 0 < amount <= row[0]:
            raise ToolException(f"Up to ${row[0]:.2f} of order {order} can be refunded.")
        db.execute("INSERT INTO refunds VALUES (?, ?)", [order, amount])
    return f"Refunded ${amount:.2f}."


@tool
def search_help(pattern: str) -> str:
    """Find help articles that match a word or a regular expression."""
    found = [article for article in ARTICLES if re.search(pattern, article, re.IGNORECASE)]
    return "\n".join(found) or "No article matches."


# A call that only reads is safe to make again after a crash.
list_orders.metadata = {"idempotent": True}
# A bad pattern can hold the GIL for hours, so this tool runs in a process that can be killed.
search_help.metadata = {"idempotent": True, "process": True, "timeout": 5}
