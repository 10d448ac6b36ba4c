"""Uploading a model to the Hugging Face Hub."""

from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.hf_api import RepoFile

from da_adapt.errors import UsageError
from da_adapt.ship.card import CARD, card_text, loading_from_hub
from da_backbones import CUSTOM, hub, storage

_HUBS_OWN = ".gitattributes"


class PublishError(OSError):
    """The Hub did not take the model."""


def publish(model: str, repo_id: str, public: bool) -> str:
    """Upload a model's three files in one commit, and return the repository's URL."""
    check_destination(repo_id)
    files = _files(storage.locate(model), repo_id)
    try:
        return _upload(files, repo_id, public)
    except UsageError:
        raise
    except Exception as error:  # The HTTP client's errors share no base class with the Hub's.
        raise PublishError(f"cannot publish {repo_id}: {hub.explain(error)}") from error


def check_destination(repo_id: str) -> None:
    """Refuse what is known to fail without asking the Hub."""
    if not hub.is_repo_id(repo_id):
        raise UsageError(f"{repo_id!r} is not a repository id; give one like OWNER/NAME")
    if get_token() is None:
        raise UsageError("publishing needs a Hub token: run `hf auth login`, or set HF_TOKEN")


def _files(folder: Path, repo_id: str) -> dict[str, Path | bytes]:
    """What to upload, once the model is known to load."""
    config = storage.read_config(folder)
    if config.architecture.backbone == CUSTOM:
        storage.read_weights(folder)  # Only its owner's code can build the rest.
    else:
        storage.load(folder, None)
    # The folder's own card may have gained a licence or a description.
    card = (folder / CARD).read_text("utf-8-sig") if (folder / CARD).exists() else card_text(config)
    return {
        storage.WEIGHTS: folder / storage.WEIGHTS,
        storage.CONFIG: folder / storage.CONFIG,
        CARD: loading_from_hub(card, repo_id).encode(),
    }


def _upload(files: dict[str, Path | bytes], repo_id: str, public: bool) -> str:
    api = HfApi()
    url = api.create_repo(repo_id, private=not public, exist_ok=True)
    # A repository that already exists keeps its visibility, whatever was asked for above.
    repository = api.model_info(repo_id)
    if not public and not repository.private:
        raise UsageError(f"{repo_id} exists and is public; add --public, or choose another name")
    opening = public and repository.private
    others = {file.rfilename for file in repository.siblings or ()} - {*files, _HUBS_OWN}
    if opening and others:
        raise UsageError(
            f"{repo_id} is private and holds other files, such as {min(others)}; "
            "make it public on the Hub first, or choose another name"
        )
    additions = [CommitOperationAdd(name, content) for name, content in files.items()]
    api.create_commit(repo_id, additions, commit_message="Upload the model")
    if opening:
        if earlier := _earlier_file(api, repo_id):
            raise UsageError(
                f"{repo_id} is updated but stays private: everyone could read its history, which "
                f"holds an earlier {earlier}. Choose a new name, or make it public on the Hub"
            )
        api.update_repo_settings(repo_id, private=False)
    return str(url)


def _earlier_file(api: HfApi, repo_id: str) -> str | None:
    """A file of any commit on any branch that the newest commit lacks, or holds changed."""

    def files(revision: str) -> set[tuple[str, str]]:
        tree = api.list_repo_tree(repo_id, recursive=True, revision=revision)
        found = (entry for entry in tree if isinstance(entry, RepoFile))
        return {(file.path, file.blob_id) for file in found if file.path != _HUBS_OWN}

    newest, refs = files("main"), api.list_repo_refs(repo_id, include_pull_requests=True)
    for ref in (*refs.branches, *refs.tags, *(refs.pull_requests or ())):
        for commit in api.list_repo_commits(repo_id, revision=ref.target_commit):
            if earlier := files(commit.commit_id) - newest:
                return min(earlier)[0]
    return None
