"""`Storage`, through which the rest of the package reaches a database."""

from pathlib import Path

from react_agent.storage.database import Database
from react_agent.storage.journal import Journal, Kind
from react_agent.storage.lease import Leases
from react_agent.storage.ledger import Ledger
from react_agent.storage.scratch import Scratch


class Storage:
    """An open database, with its leases, its budgets and its journals. See `Database`."""

    def __init__(self, target: str | Path | None, *, adopts: str | None = None) -> None:
        self.database = Database(target, adopts=adopts)
        self.leases = Leases(self.database)
        self.ledger = Ledger(self.database)

    def journal(self, kind: Kind, work_id: str) -> Journal:
        """The journal of a durable run, a workflow run or a batch. It may not exist yet."""
        return Journal(self.database, self.leases, kind, work_id)

    def scratch(self, journal: Journal) -> Scratch:
        return Scratch(self.database, journal)
