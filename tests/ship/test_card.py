import re
from dataclasses import replace

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from da_adapt.ship.card import card_text, write_card
from ship.untrained import untrained, untrained_solved

INFO = {
    "method": "tpn",
    "baseline_method": "source-only",
    "settings": {"steps": 2000, "seed": 7},
    "data": {
        "source": {"name": "mnist", "images": 60000},
        "target": {"name": None, "images": 7291},
        "test": {"name": "usps", "images": 2007},
    },
    "results": {"accuracy": 0.9123, "mean_class_accuracy": 0.8876, "baseline_accuracy": 0.75},
}


def test_the_metadata_names_the_base_model_and_results():
    card = ModelCard(card_text(untrained("test_resnet", info=INFO, size=32).config))
    assert card.data.pipeline_tag == "image-classification"
    assert card.data.base_model == "timm/test_resnet.r160_in1k"
    assert "tpn" in card.data.tags
    results = {(r.dataset_type, r.metric_type, r.metric_value) for r in card.data.eval_results}
    usps = "flwrlabs/usps"
    assert results == {(usps, "accuracy", 0.9123), (usps, "mean_class_accuracy", 0.8876)}
    assert (card.data.license, card.data.datasets) == ("apache-2.0", ["ylecun/mnist"])


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("pacs/sketch", "flwrlabs/pacs"),
        ("acme/animals", "acme/animals"),
        ("office31/dslr", "imagefolder"),
        (None, "imagefolder"),
    ],
)
def test_a_result_links_to_no_strangers_data_set(name, found):
    info = INFO | {"data": {"test": {"name": name, "images": 1}}}
    assert (
        ModelCard(card_text(untrained(info=info).config)).data.eval_results[0].dataset_type == found
    )


def test_a_licence_that_the_hub_does_not_know_goes_by_name(model):
    network = replace(model.config.architecture, backbone="vit_small_patch16_dinov3")
    header = ModelCard(card_text(replace(model.config, architecture=network))).data
    assert (header.license, header.license_name) == ("other", "dinov3-license")
    assert header.license_link.endswith(header.base_model)


def test_the_text_gives_the_licence_and_the_meaning_of_a_confidence():
    solved = card_text(untrained_solved("test_resnet", info={"algorithm": "align"}).config)
    assert "(licence: apache-2.0)" in solved
    assert "estimates the probability that the label is right" in solved
    assert "not calibrated" in card_text(untrained(info={"algorithm": "tpn"}).config)


def test_the_text_gives_domains_results_and_protocol():
    card = card_text(untrained(info=INFO | {"protocol": "Three shots a class."}).config)
    for fact in (
        "| Source, labelled | mnist | 60,000 |",
        "| Target, unlabelled | private images | 7,291 |",
        "| Accuracy | 91.2% |",
        "| Accuracy of the baseline (source-only) | 75.0% |",
        "Three shots a class.",
        "| seed | 7 |",
    ):
        assert fact in card
    assert ModelCard(card).data.base_model is None


def test_an_untested_model_claims_no_result(model):
    card = ModelCard(card_text(model.config))
    assert card.data.eval_results is None
    assert "has not been measured" in card.text


def test_the_example_runs_in_the_models_folder(model, photo, tmp_path, capsys):
    model.save_pretrained(tmp_path)
    write_card(model.config, tmp_path)
    card = (tmp_path / "README.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], {})
    assert capsys.readouterr().out.split()[0] == model.predict(photo)[0].label


@pytest.mark.parametrize(
    "name",
    ["<b>x</b>", "![a](b) [c](d)", "a|b\\|c", "`x` *y* _z_ ~~w~~", "&amp; {{ 1 }}", "x\n---\n# y"],
)
def test_names_stay_text(name):
    data = {"test": {"name": name, "images": 1}}
    card = ModelCard(card_text(untrained(classes=[name, "b"], info=INFO | {"data": data}).config))
    assert card.data.eval_results[0].dataset_name == name
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(card.text)
    cells = [[(part.type, part.content) for part in block.children or ()] for block in blocks]
    shown = name.replace("\n", " ")
    assert [("text", f"{shown}, b")] in cells
    assert [("text", shown)] in cells


def test_a_name_from_an_undecodable_folder_can_be_written(tmp_path):
    write_card(untrained(classes=["caf\udce9", "tea"]).config, tmp_path)
    assert "tea" in (tmp_path / "README.md").read_text("utf-8")
