"""One module a library, imported only by a worker in that library's environment.

Each has `runner(script)` and `async_runner(script)`, which give a function that does one whole run
and returns its answer. All but the floor have `guarded(trial)`, which does the same for a run
under limits, and `SETTINGS`, which names what it uses for each guard that it has.
"""
