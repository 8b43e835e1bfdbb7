"""Downloads a model from the Hugging Face hub into the cache."""

import re
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock
from httpx2 import HTTPError
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from react_agent.errors import SetupError
from react_agent.files import replacing
from react_agent.models.catalog import HubFile, HubModel
from react_agent.models.conversion import convert

_FIRST_PART = re.compile(r"-00001-of-(\d{5})\.gguf$")


def download(model: HubModel, target: Path) -> None:
    """Create a catalog model's GGUF file at `target`, by conversion if none can be downloaded."""

    def fetch(staging: Path) -> Path:
        return _published_gguf(model, staging) or _download_and_convert(model, staging)

    _create(target, model.repo, fetch)


def download_file(file: HubFile, target: Path) -> None:
    """Download any GGUF file to `target`. The other parts of a split model go beside it."""
    split = _FIRST_PART.search(file.filename)
    # The first part comes last, so that its presence means that the model is complete.
    for number in range(int(split[1]) if split else 1, 0, -1):
        name = _FIRST_PART.sub(rf"-{number:05}-of-\1.gguf", file.filename)
        fetch = partial(_fetch, HubFile(file.repo, name))
        _create(target.with_name(Path(name).name), f"{file.repo}:{name}", fetch)


def _create(target: Path, label: str, fetch: Callable[[Path], Path]) -> None:
    """Create `target` atomically, from the file that `fetch` makes in a staging folder.

    That folder survives an interruption, so a retry reuses the files that are complete. If two
    processes ask at once, the second waits and uses the first one's file.
    """
    staging = target.with_suffix(".partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if target.exists():
                return
            print(f"Downloading {label}, once, to {target.parent}", file=sys.stderr)
            ready = fetch(staging)
            with replacing(target) as scratch:
                ready.replace(scratch)
            shutil.rmtree(staging, ignore_errors=True)
    except (OSError, HTTPError, HFValidationError) as error:
        cause = str(error).strip().partition("\n")[0]
        fix = (
            "Check the name, and set HF_TOKEN if the repository is gated"
            if _was_refused(error)
            else "Check the connection to huggingface.co and that REACT_AGENT_CACHE_DIR has room"
        )
        raise SetupError(
            f"Cannot download {label}. {fix}, or use local:path/to/model.gguf. ({cause})"
        ) from error


def _fetch(file: HubFile, staging: Path) -> Path:
    return Path(hf_hub_download(file.repo, file.filename, local_dir=staging))


def _was_refused(error: BaseException) -> bool:
    refusals = (HfHubHTTPError, HFValidationError)
    return isinstance(error, refusals) or isinstance(error.__cause__, refusals)


def _published_gguf(model: HubModel, staging: Path) -> Path | None:
    """Download the ready GGUF file. None if there is none, or if a mirror refuses it."""
    try:
        return _fetch(model.published_gguf, staging) if model.published_gguf else None
    except OSError as error:
        if _was_refused(error):
            return None
        raise


def _download_and_convert(model: HubModel, staging: Path) -> Path:
    for name in model.checkpoint_files:
        _fetch(HubFile(model.repo, name), staging)
    converted = staging / "converted.gguf"
    convert(staging, converted, model.chat_template)
    return converted
