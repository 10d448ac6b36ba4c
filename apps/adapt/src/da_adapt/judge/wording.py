"""An audit's result, in words."""

from typing import Any

from da_adapt.judge.metrics import points


def accuracy_text(audit: dict[str, Any]) -> str:
    return (
        f"The model is right on {audit['accuracy']:.1%} of {audited_images(audit)} "
        f"(95% interval {span(audit['interval'])}), by {audit['labels']:,} audit labels. "
        f"On new images like them, expect {span(audit['new_interval'])}."
    )


def comparison_text(audit: dict[str, Any], baseline: str) -> str:
    found, images = audit["comparison"], audited_images(audit)
    if not found["disagreements"]:
        return f"The adapted model and {baseline} agree on all of {images}."
    low, high = map(points, found["interval"])
    new_low, new_high = found["new_interval"]
    lead = f"The adapted model is {found['answer']} than {baseline} on {images}"
    if found["answer"] == "cannot tell":
        lead = f"The labels do not separate the adapted model from {baseline} on {images}"
    interval = f"95% interval {low} to {high}"
    if low == high:
        interval = "every image on which they differ has a label"
    open_question = ", so there either may be better" * (new_low <= 0 <= new_high)
    return (
        f"{lead}: {points(found['difference'])} points ({interval}). On new images like them, "
        f"expect {points(new_low)} to {points(new_high)}{open_question}."
    )


def audited_images(audit: dict[str, Any]) -> str:
    taught = " that did not teach it" * bool(audit.get("taught"))
    sample = (
        f", a random part of the {audit['sampled_from']:,}" if audit.get("sampled_from") else ""
    )
    return f"{'' if sample else 'the '}{audit['images']:,} target images{taught}{sample}"


def span(interval: list[float]) -> str:
    return "{:.1%} to {:.1%}".format(*interval)
