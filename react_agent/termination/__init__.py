"""The conditions and limits that decide when a run stops."""
