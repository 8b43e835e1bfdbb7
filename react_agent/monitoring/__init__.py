"""`TerminationMonitor`, and the stores behind it."""
