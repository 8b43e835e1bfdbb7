"""`guard`: the limits and the record round any graph, runnable or function."""
