"""The one storage layer: a database, leases, journals, a ledger and a background writer."""
