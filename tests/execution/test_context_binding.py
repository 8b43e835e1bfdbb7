"""Which contexts count as the same one."""

import logging
import sqlite3
import threading
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, SecretStr

from react_agent.execution.context_binding import bind, is_bound_to
from tests.forks import output_of


@dataclass
class Customer:
    id: object
    token: UUID = field(default_factory=uuid4, compare=False)


class Account(BaseModel):
    key: SecretStr


class User:
    def __init__(self, name):
        self._name, self.me = name, self
        self.db, self.lock = sqlite3.connect(":memory:"), threading.Lock()
        self.log, self.notify = logging.getLogger(str(uuid4())), lambda: None


class Slotted:
    __slots__ = ("id",)

    def __init__(self, id):
        self.id = id


KINDS = {
    "text": str,
    "mapping": lambda n: {"_id": n, "roles": {"a", "b", "c"}},
    "dataclass": lambda n: Customer([Decimal(n)]),
    "secret": lambda n: Account(key=str(n)),
    "object": lambda n: {"user": User(n)},
    "slots": lambda n: Slotted(UUID(int=n)),
    "path": lambda n: SimpleNamespace(home=Path(str(n)), since=date(2020, 1, 1)),
    "identity key": lambda n: {"context_identity": n, "token": uuid4()},
    "identity attribute": lambda n: SimpleNamespace(context_identity=n, token=uuid4()),
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_a_context_that_is_built_again_is_the_same_and_another_is_not(make):
    binding = bind(make(1))
    assert [is_bound_to(binding, one) for one in (make(1), make(2), None)] == [True, False, False]


def test_bindings_hold_in_another_process_and_reveal_no_equality():
    program = "from tests.execution.test_context_binding import KINDS, bind\n"
    program += "print(*(bind(make(1)) for make in KINDS.values()))"
    for binding, make in zip(output_of("-c", program).split(), KINDS.values(), strict=True):
        assert is_bound_to(binding, make(1))
        assert binding[-16:] != bind(make(1))[-16:]
