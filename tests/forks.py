"""Starts Python programs as forks of a server process that has already imported LangChain.

A new interpreter spends seconds on imports, and a fork spends milliseconds. A fork is a real
process that can be killed, but use `subprocess` to test what a program imports or how its
interpreter exits.
"""

import gc
import multiprocessing
import os
import runpy
import sys
from contextlib import suppress
from multiprocessing.reduction import DupFd

from react_agent import Chat, ReActExecutor, TerminationMonitor, Workflow, run_batch

PRELOADED = [
    *(name.__module__ for name in (Chat, ReActExecutor, TerminationMonitor, Workflow, run_batch)),
    "react_agent.cli",
    "react_agent.middleware.middleware",
    "alembic.command",
    "langchain_openai",
    "psycopg",
    "pytest",  # multiprocessing imports the parent's main module in every fork.
]


class Fork:
    """Runs `python -c CODE ARGS` or `python -m MODULE ARGS` in this folder and environment.

    It works like `subprocess.Popen` with three text pipes, so a program that prints more than a
    pipe holds waits until you read. Leaving the `with` block kills it.
    """

    def __init__(self, *arguments):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (
            os.pipe() for _ in range(3)
        )
        self.stdin = os.fdopen(to_stdin, "w", buffering=1)
        self.stdout, self.stderr = os.fdopen(from_stdout), os.fdopen(from_stderr)
        streams = [_Descriptor(number) for number in (stdin, stdout, stderr)]
        self._process = context.Process(
            target=_run, args=(list(map(str, arguments)), dict(os.environ), streams)
        )
        self._process.start()
        self.pid = self._process.pid
        for stream in streams:
            os.close(stream.number)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()
        for pipe in (self.stdin, self.stdout, self.stderr):
            with suppress(BrokenPipeError):
                pipe.close()

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self):
        self._process.join()
        return self.returncode

    def kill(self):
        self._process.kill()


def output_of(*arguments):
    """Run a program that must succeed, and return what it printed."""
    with Fork(*arguments) as process:
        output, errors = process.stdout.read(), process.stderr.read()
        assert process.wait() == 0, errors
    return output


class _Descriptor:
    """A file descriptor that multiprocessing sends to the fork that it is starting."""

    def __init__(self, number):
        self.number = number

    def __reduce__(self):
        return _receive, (DupFd(self.number),)


def _receive(duplicate):
    return duplicate.detach()


def _run(arguments, environment, streams):
    gc.freeze()  # A full collection would copy all of the server's memory, and stall the fork.
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = os.fdopen(0, closefd=False)
    os.environ.clear()
    os.environ.update(environment)
    flag, program, *rest = arguments
    sys.argv = [flag, *rest]
    if flag == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {"__name__": "__main__"})
