"""Fetching a model's files from the Hugging Face Hub."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError

from da_backbones.errors import ModelError


def download(repo_id: str, revision: str | None, files: Sequence[str]) -> Path:
    """The cached folder that holds `files`, all from one commit."""
    try:
        return Path(snapshot_download(repo_id, revision=revision, allow_patterns=list(files)))
    except HFValidationError as error:
        raise ModelError(f"no such model folder: {repo_id}") from error
    except OSError as error:
        raise ModelError(f"{repo_id} is neither a folder nor a model on the Hub") from error
