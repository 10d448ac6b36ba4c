"""The table that compares a run's candidates, for the terminal and the report."""

from collections.abc import Callable
from typing import Any


def candidate_table(metrics: dict[str, Any]) -> list[list[str]]:
    """A header and rows; nothing if only one candidate was asked for."""
    several = len(metrics.get("selection", {}).get("scores", ())) > 1
    return candidate_rows(metrics) if several else []


def candidate_rows(metrics: dict[str, Any]) -> list[list[str]]:
    selection = metrics["selection"]
    scores = selection["scores"]
    shown = {"accuracy": "test accuracy", "confidence": "confidence", "score": selection["rule"]}
    rows = [row | {"score": scores.get(row["name"])} for row in metrics["candidates"]]
    shown = {key: title for key, title in shown.items() if key in rows[0] and title != "first"}
    table = [["candidate", *shown.values(), "seconds", ""]]
    for row in rows:
        remarks = ["shipped"] * (row["name"] == selection["shipped"])
        remarks += ["baseline"] * (row["name"] == row["baseline"]) + list(row["warnings"])
        figures = ("" if row[key] is None else f"{row[key]:.1%}" for key in shown)
        table.append([row["name"], *figures, f"{row['seconds']:.1f}", ", ".join(remarks)])
    return table


def weights_text(metrics: dict[str, Any], shown: Callable[[str], str] = str) -> str:
    """How much each of several sources counted in the chosen candidate."""
    rows = (row for row in metrics.get("candidates", ()) if "weights" in row)
    weights = next((x["weights"] for x in rows if x["name"] == metrics["selection"]["chosen"]), ())
    listed = "; ".join(f"{shown(name)} {weight:.0%}" for name, weight in weights)
    return listed and f"How much of each source was used: {listed}."


def selection_text(selection: dict[str, Any]) -> str:
    read = f"the {role} labels" if (role := selection["labels_read"]) else "no labels"
    text = f"The rule `{selection['rule']}`, which reads {read}, chose {selection['chosen']}."
    if base := selection.get("taught_from"):
        text = f"{selection['chosen']} is {base}, refitted to your labels."
    if selection.get("oracle", selection["shipped"]) != selection["shipped"]:
        text += f" {selection['oracle']} did best on the test images, whose labels never choose."
    return text
