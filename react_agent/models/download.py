"""Downloads a model from the Hugging Face hub into the cache."""

import shutil
import sys
from pathlib import Path

from filelock import FileLock
from httpx2 import HTTPError
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError

from react_agent.errors import SetupError
from react_agent.files import replacing
from react_agent.models.catalog import HubModel
from react_agent.models.conversion import SOURCE_FILES, convert


def download(model: HubModel, target: Path) -> None:
    """Create the model's GGUF file at `target`, atomically.

    Downloads go to a staging folder that survives an interruption, so a retry reuses the files that
    are complete. If two processes ask at once, the second waits and uses the first one's file.
    """
    staging = target.with_suffix(".partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if target.exists():
                return
            print(f"Downloading {model.name}, once, to {target.parent}", file=sys.stderr)
            ready = _download_gguf(model, staging) or _download_and_convert(model, staging)
            with replacing(target) as scratch:
                ready.replace(scratch)
            shutil.rmtree(staging, ignore_errors=True)
    except (OSError, HTTPError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"Cannot download {model.repo}. Check the connection to huggingface.co and that "
            f"REACT_AGENT_CACHE_DIR has room, or use local:path/to/model.gguf. ({cause})"
        ) from error


def _download_gguf(model: HubModel, staging: Path) -> Path | None:
    """Download the publisher's GGUF file. None if there is none, or if a mirror refuses it."""
    if model.published_gguf is None:
        return None
    try:
        return Path(hf_hub_download(f"{model.repo}-GGUF", model.published_gguf, local_dir=staging))
    except OSError as error:
        if isinstance(error, HfHubHTTPError) or isinstance(error.__cause__, HfHubHTTPError):
            return None
        raise


def _download_and_convert(model: HubModel, staging: Path) -> Path:
    for name in SOURCE_FILES:
        hf_hub_download(model.repo, name, local_dir=staging)
    converted = staging / "converted.gguf"
    convert(staging, converted)
    return converted
