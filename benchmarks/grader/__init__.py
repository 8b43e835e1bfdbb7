"""The benchmark of the default grader."""
