"""The child process that runs llama.cpp's server for `server.py`.

It reads its options as one line of JSON and prints the server's address. It exits when its standard
input closes, so it never outlives the parent, even if the parent is killed.
"""

import json
import os
import sys
import threading
from typing import Any

PROMPT_CACHE_MIB = 1024  # Lets several alternating prompts all keep their cached prefixes.


def main() -> None:
    options = json.loads(sys.stdin.readline())
    reply = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # llama.cpp logs to both.
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    server = _serve(**options)
    print(server.listening_address, file=reply, flush=True)
    watcher.join()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)  # A normal exit would wait for the reply in progress.


def _serve(
    path: str, name: str, key: str, threads: int, context_size: int, chat_template: str
) -> Any:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = path
    params.model_alias = {name}
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.chat_template = chat_template
    params.ui = False
    params.n_ctx = context_size
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.verbosity = 1  # Errors only.
    return xllamacpp.Server(params)


if __name__ == "__main__":
    main()
