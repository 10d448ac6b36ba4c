"""Fetching a model's files from the Hugging Face Hub, or from its cache when the Hub is away."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from huggingface_hub import HfApi, errors, snapshot_download
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from da_backbones.errors import ModelError

ANSWER_SECONDS = 5.0


def is_repo_id(name: str) -> bool:
    """Whether `name` has the form `owner/model`."""
    try:
        validate_repo_id(name)
    except errors.HFValidationError:
        return False
    return "/" in name


def download(repo_id: str, revision: str | None, files: Sequence[str]) -> Path:
    """The cached folder that holds those of `files` that exist, all from one commit."""

    def snapshot(revision: str | None, cached: bool = False) -> Path:
        return Path(
            snapshot_download(
                repo_id, revision=revision, allow_patterns=list(files), local_files_only=cached
            )
        )

    try:
        # The download's own first request has no time limit.
        commit = HfApi().model_info(repo_id, revision=revision, timeout=ANSWER_SECONDS).sha
        # A download by name repoints the cached name first, and if cut short would leave no
        # model to use offline. So the files come by commit, and the name follows.
        snapshot(commit)
        return snapshot(revision)
    except errors.RevisionNotFoundError as error:
        raise ModelError(f"{repo_id} has no revision {revision!r}") from error
    except Exception as error:  # The HTTP client's errors share no base class with the Hub's.
        with suppress(errors.LocalEntryNotFoundError):
            return snapshot(revision, cached=True)
        raise ModelError(
            f"{repo_id} is not a folder or a cached model, and {explain(error)}"
        ) from error


def explain(error: BaseException) -> str:
    """Why a call to the Hub failed, as a clause."""
    # The client wraps a failed transfer in errors that do not name the cause.
    while isinstance(error, RuntimeError | errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE forbids asking the Hub"
    if isinstance(error, errors.GatedRepoError):
        return "the repository is gated: ask for access on its page, then run `hf auth login`"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "the Hub shows no such model (for a private one, run `hf auth login`)"
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        meaning = {
            401: "the Hub does not accept the token; run `hf auth login`",
            403: "the Hub refuses access; check the owner's name and the token's rights",
            429: "the Hub has had too many requests; try again in a few minutes",
        }.get(status, f"the Hub answered: {_first_line(error.server_message or 'error')}")
        return f"{meaning} (HTTP {status})"
    if isinstance(error, OSError | ValueError | RuntimeError):
        return f"the transfer failed: {_first_line(str(error))}"
    return f"the connection to the Hub failed: {_first_line(str(error)) or type(error).__name__}"


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0][:200]
