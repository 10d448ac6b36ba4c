import json
import re
import subprocess
import sys

import pytest
import torch

from da_adapt import adapt
from da_adapt.errors import UsageError
from da_adapt.ship.card import write_card
from da_adapt.ship.publish import PublishError, publish
from da_backbones import Classifier, ModelError
from ship.stand_in_hub import DROP, READ_TOKEN, TOKEN
from ship.untrained import own_module, untrained

REPO = "acme/shapes"
FILES = {"model.safetensors", "config.json", "README.md"}


def test_a_run_goes_up_without_private_details_and_predicts_the_same(
    hub, da, shapes, pictures, tmp_path
):
    run = tmp_path / "secret-run"
    domains = shapes / "source", shapes / "target"
    quick = {"method": "tpn", "backbone": "lenet", "steps": 4, "settings": {"report": False}}
    adapt(*domains, run, test=shapes / "test", **quick)
    (run / "model" / "photo.png").write_bytes(pictures[0].read_bytes())

    assert da("publish", run, REPO)[:2] == (0, f"{hub.url}/{REPO}\n")

    repository = hub.repositories[REPO]
    assert repository.private
    assert len(repository.commits) == 2  # The Hub's own first one, and ours.
    assert repository.files.keys() == FILES | {".gitattributes"}
    sent = b"".join([*repository.files.values(), *(body for _, body in hub.requests)])
    for private in ("secret-run", shapes.name, shapes.parent.parent.name, TOKEN):
        assert private.encode() not in sent
    for command in (["predict", *pictures], ["evaluate", shapes / "test"]):
        local = da(command[0], run / "model", *command[1:])
        remote = da(command[0], REPO, *command[1:], "--revision", repository.head)
        assert local[0] == 0
        assert remote[:2] == local[:2]


def test_the_published_example_needs_only_da_backbones(hub, model, folder, photo):
    publish(str(folder), REPO, public=False)
    card = hub.repositories[REPO].files["README.md"].decode()
    example = re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]
    assert f'from_pretrained("{REPO}")' in example
    absent = ["da_adapt", "da_data", "da_losses", "da_train", "accelerate", "datasets", "sklearn"]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n{example}"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    label, confidence = model.predict(photo)[0]
    assert printed == f"{label} {confidence}\n"


def test_edits_to_the_card_are_published(hub, model, folder):
    write_card(model.config, folder)
    card = folder / "README.md"
    card.write_text(card.read_text("utf-8").replace("---\n", "---\nlicense: mit\n", 1), "utf-8")
    publish(str(folder), REPO, public=True)
    published = hub.repositories[REPO].files["README.md"].decode()
    assert "license: mit" in published
    assert f'from_pretrained("{REPO}")' in published
    assert not hub.repositories[REPO].private


def test_a_private_model_stays_out_of_a_public_repository(hub, folder):
    repository = hub.add(REPO, private=False)
    with pytest.raises(UsageError, match="exists and is public"):
        publish(str(folder), REPO, public=False)
    assert len(repository.commits) == 1
    assert not hub.large_files


def test_a_private_model_can_be_made_public(hub, folder):
    publish(str(folder), REPO, public=False)
    publish(str(folder), REPO, public=True)
    assert not hub.repositories[REPO].private


def test_other_private_files_are_not_made_public(hub, folder):
    repository = hub.add(REPO, {"customers.csv": b"..."}, private=True)
    with pytest.raises(UsageError, match=r"customers\.csv"):
        publish(str(folder), REPO, public=True)
    assert repository.private


def test_a_deleted_file_is_not_made_public(hub, folder):
    repository = hub.add(REPO, {"customers.csv": b"..."}, private=True)
    del repository.commits[repository.commit({})]["customers.csv"]
    with pytest.raises(UsageError, match=r"stays private.*customers\.csv"):
        publish(str(folder), REPO, public=True)
    assert repository.private


def test_an_earlier_model_is_not_made_public(hub, folder, tmp_path):
    untrained(classes=["client a", "client b"]).save_pretrained(tmp_path / "earlier")
    publish(str(tmp_path / "earlier"), REPO, public=False)
    with pytest.raises(UsageError, match="stays private"):
        publish(str(folder), REPO, public=True)
    assert hub.repositories[REPO].private


def test_a_model_with_its_owners_module(hub, pictures, tmp_path):
    model = untrained("custom", module=own_module(), size=16)
    model.save_pretrained(tmp_path)
    publish(str(tmp_path), REPO, public=False)
    assert f'("{REPO}", encoder=backbone)' in hub.repositories[REPO].files["README.md"].decode()
    loaded = Classifier.from_pretrained(REPO, encoder=own_module())
    assert torch.equal(loaded.probabilities(pictures), model.probabilities(pictures))


def test_what_cannot_work_is_refused_before_any_request(hub, folder, monkeypatch):
    with pytest.raises(UsageError, match="OWNER/NAME"):
        publish(str(folder), "shapes", public=False)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"classes": ["a", "b"]}))
    with pytest.raises(ModelError, match="does not match"):
        publish(str(folder), REPO, public=False)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(UsageError, match="needs a Hub token"):
        publish(str(folder), REPO, public=False)
    assert not hub.requests


@pytest.mark.parametrize(
    ("token", "repo_id", "cause"),
    [
        ("hf_expired", REPO, "does not accept the token"),
        (READ_TOKEN, REPO, "refuses access"),
        (TOKEN, "stranger/shapes", "refuses access"),
    ],
)
def test_a_token_without_the_right(hub, folder, monkeypatch, token, repo_id, cause):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(PublishError, match=cause) as caught:
        publish(str(folder), repo_id, public=False)
    assert token not in str(caught.value)
    assert not hub.repositories


@pytest.mark.parametrize(
    ("route", "fault", "cause"),
    [
        ("create", 429, "too many requests"),
        ("upload", 429, "too many requests"),
        ("commit", 403, "refuses access"),
        ("commit", 404, "HTTP 404"),
        ("upload", DROP, "connection to the Hub failed"),
        ("commit", DROP, "connection to the Hub failed"),
    ],
)
def test_a_failed_upload_commits_nothing_and_can_be_repeated(hub, folder, route, fault, cause):
    repository = hub.add(REPO, private=True)
    hub.fail(route, fault)
    with pytest.raises(PublishError, match=cause) as caught:
        publish(str(folder), REPO, public=True)
    assert "\n" not in str(caught.value)
    assert repository.private
    assert not repository.files.keys() & FILES
    hub.fail(route, fault, times=0)
    publish(str(folder), REPO, public=True)
    assert repository.files["model.safetensors"] == (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize("fault", [429, DROP])
def test_a_passing_fault_in_the_upload_is_ridden_out(hub, folder, fault):
    hub.fail("upload", fault, times=2)
    publish(str(folder), REPO, public=False)
    assert hub.repositories[REPO].files.keys() >= FILES
