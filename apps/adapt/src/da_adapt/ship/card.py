"""A model's card. It is made from the model's config alone, which holds no path."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from da_adapt.judge.wording import accuracy_text, comparison_text
from da_adapt.settings.request import AUTO_SOLVED
from da_backbones import CUSTOM, write_atomically
from da_backbones.pretrained import Weights
from da_backbones.registry import registered
from da_backbones.storage import Config
from da_data.location import hub_id

CARD = "README.md"

_LOAD = "model = Classifier.from_pretrained("
_HERE = '"."'
_LISTED_CLASSES = 100
_ROLES = {
    "source": "Source, labelled",
    "target": "Target, unlabelled",
    "shots": "Target, labelled",
    "test": "Test",
}
_HEADS = {
    "linear": "linear",
    "logits": "the network's own",
    "prototypes": "nearest prototype",
    "direction": "a linear head over whitened features",
}
_HUB_LICENCES = ("apache-2.0", "mit", "bsd-3-clause", "cc-by-4.0", "cc-by-nc-4.0", "unknown")
"""The Hub refuses a card with a `license` that it does not know, so any other goes by name."""
_METRICS = {"accuracy": "Accuracy", "mean_class_accuracy": "Mean class accuracy"}


def write_card(config: Config, folder: Path) -> None:
    """Write `README.md`, with an example that runs in `folder`."""
    write_atomically(folder / CARD, card_text(config).encode())


def card_text(config: Config) -> str:
    backbone = config.architecture.backbone
    base = None if backbone == CUSTOM else registered(backbone).weights
    blocks = [
        f"---\n{_metadata(config, base).to_yaml()}\n---",
        *_summary(config, base),
        *_usage(config),
        *_data(config.info),
        *_results(config.info),
        *_limits(config, base),
        *_settings(config.info),
    ]
    return "\n\n".join(blocks) + "\n"


def loading_from_hub(card: str, repo_id: str) -> str:
    """`card` with an example that loads `repo_id`."""
    return card.replace(f"\n{_LOAD}{_HERE}", f'\n{_LOAD}"{repo_id}"')


def _metadata(config: Config, base: Weights | None) -> ModelCardData:
    info = config.info
    names = {role: part["name"] for role, part in info.get("data", {}).items() if part["name"]}
    on_hub = {role: found for role, name in names.items() if (found := hub_id(name))}
    results = [
        EvalResult(
            task_type="image-classification",
            dataset_type=on_hub.get("test", "imagefolder"),  # The Hub's word for local files.
            dataset_name=names.get("test", "Private test images"),
            metric_type=key,
            metric_name=title,
            metric_value=round(info["results"][key], 4),
        )
        for key, title in _METRICS.items()
        if key in info.get("results", {})
    ]
    return ModelCardData(
        library_name="da-backbones",
        pipeline_tag="image-classification",
        tags=["domain-adaptation", *([info["method"]] if "method" in info else [])],
        base_model=base.repo_id if base else None,
        model_name=f"{info.get('method', 'classifier')}-{config.architecture.backbone}",
        eval_results=results or None,
        datasets=sorted({name for role, name in on_hub.items() if role != "test"}) or None,
        **_licence(base),
    )


def _licence(base: Weights | None) -> dict[str, Any]:
    """That of the base model, whose weights the file holds."""
    if base is None or base.licence is None:
        return {}
    if base.licence in _HUB_LICENCES:
        return {"license": base.licence}
    link = f"https://huggingface.co/{base.repo_id or 'timm'}"
    return {"license": "other", "license_name": base.licence, "license_link": link}


def _summary(config: Config, base: Weights | None) -> Iterator[str]:
    backbone, pixels = config.architecture.backbone, config.preprocessing
    if base:
        origin = f"{_text(backbone)}, from the weights of {_text(base.repo_id or 'timm')}"
        origin += f" (licence: {_text(base.licence or 'not stated')})"
    elif config.network:
        origin = f"the author's own {config.network['library']} classifier"
    elif backbone == CUSTOM:
        origin = "a module of the author's, whose code is not included"
    else:
        origin = f"{_text(backbone)}, trained from scratch"
    names = ", ".join(map(_text, config.classes[:_LISTED_CLASSES]))
    if len(config.classes) > _LISTED_CLASSES:
        names += ", and others that `config.json` lists"
    colour = "grey" if pixels.channels == 1 else "RGB"
    yield f"# Image classifier for {len(config.classes):,} classes"
    yield _table(
        ("Property", "Value"),
        ("Method", _text(config.info.get("method", "not recorded"))),
        ("Backbone", origin),
        ("Head", _HEADS[config.head["type"]]),
        ("Input", f"any picture, resized to {pixels.size}×{pixels.size} {colour}"),
        ("Classes", names),
    )


def _usage(config: Config) -> Iterator[str]:
    custom = config.architecture.backbone == CUSTOM and not config.network
    yield "## Usage"
    yield "This needs only the `da-backbones` package." + (
        " `backbone` is a new instance of the module that the model was trained on." * custom
    )
    yield (
        "```python\n"
        "from da_backbones import Classifier\n\n"
        f"{_LOAD}{_HERE}{', encoder=backbone' * custom})\n"
        'for label, confidence in model.predict(["photo.jpg"]):\n'
        "    print(label, confidence)\n"
        "```"
    )


def _data(info: dict[str, Any]) -> Iterator[str]:
    if data := info.get("data"):
        rows = [
            (title, _text(data[role]["name"] or "private images"), f"{data[role]['images']:,}")
            for role, title in _ROLES.items()
            if role in data
        ]
        if taught := info.get("teaching_labels"):
            rows.append(("Target, labelled afterwards", "chosen by `da label`", f"{taught:,}"))
        yield "## Domains"
        yield _table(("Role", "Data", "Images"), *rows)


def _results(info: dict[str, Any]) -> Iterator[str]:
    yield "## Results"
    results, audit = info.get("results"), info.get("audit")
    if audit:
        yield accuracy_text(audit) + " Those labels played no part in making the model."
    if audit and "comparison" in audit:
        yield comparison_text(audit, _text(info.get("baseline_method")))
    if not results:
        if not audit:
            yield "This model's accuracy has not been measured: it had no labelled test images."
        return
    baseline = _text(info.get("baseline_method"))
    titles = _METRICS | {"baseline_accuracy": f"Accuracy of the baseline ({baseline})"}
    rows = [(title, f"{results[key]:.1%}") for key, title in titles.items() if key in results]
    yield _table(("On the test images", "Value"), *rows)
    protocol = "One run, scored once, at its end. Test labels played no part in making it."
    if "target" in info.get("data", {}):
        protocol += " Test images may be among the unlabelled target images."
    yield f"Protocol: {protocol}"
    if "protocol" in info:
        yield _text(info["protocol"])


def _limits(config: Config, base: Weights | None) -> Iterator[str]:
    confidence = "A confidence is the head's probability for the label. It is not calibrated."
    if config.info.get("algorithm") == AUTO_SOLVED:
        confidence = (
            "A confidence estimates the probability that the label is right, for pictures like "
            "the target's and with its class shares. No test label checked that estimate."
        )
    flagged = " Its `unfamiliar` score is meant to be high for those." * bool(config.familiarity)
    limits = [
        "Every picture gets one of the model's classes, even one that shows none of them."
        + flagged,
        "Accuracy on pictures unlike those it was trained on is unknown.",
        confidence,
        "The terms of the training data" + " and of the base model" * bool(base) + " may apply.",
    ]
    yield "## Limits"
    yield "\n".join(f"- {limit}" for limit in limits)


def _settings(info: dict[str, Any]) -> Iterator[str]:
    if settings := info.get("settings"):
        yield "## Training settings"
        yield _table(("Setting", "Value"), *((_text(k), _text(v)) for k, v in settings.items()))


def _table(header: tuple[str, ...], *rows: tuple[str, ...]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows))


def _text(value: object) -> str:
    """`value` on one line, with nothing left that Markdown, HTML or a link finder would act on."""
    printable = "".join(letter if letter.isprintable() else " " for letter in str(value))
    return re.sub(r"[\\`*_\[\]<>|&~$#:@]|(?<=www)\.|^[-+]", r"\\\g<0>", printable)
