"""When to stop: conditions, limits, prices and the budget."""
