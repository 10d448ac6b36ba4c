"""The tables of own_field.py."""

from collections.abc import Mapping
from statistics import mean

from field_cases import NATURAL
from own_studies import LABELS, SHOT_RATES, Measures, Setting
from tables import markdown


def tables(record: Mapping[str, Measures]) -> dict[str, str]:
    def rows(study: str) -> dict[str, Measures]:
        found = {key.partition("/"): measures for key, measures in record.items()}
        return {task: measures for (name, _, task), measures in found.items() if name == study}

    def table(
        study: str, titles: Mapping[str, str], with_mean: bool = True, prefix: str = ""
    ) -> str:
        found = {k.removeprefix(prefix): x for k, x in rows(study).items() if k.startswith(prefix)}
        if found and with_mean:
            found["Mean"] = {key: mean(row[key] for row in found.values()) for key in titles}
        body = ([task, *(f"{row[key]:.1f}" for key in titles)] for task, row in found.items())
        return markdown(["", *titles.values()], body)

    def with_labels(suited: bool) -> str:
        titles = {"model": "The model"} | {f"shipped {n}": f"{n} labels" for n in LABELS}
        return table("labels", titles, prefix=f"{Setting(suited, NATURAL)}: ")

    rates = (f"shot {rate}" for rate in SHOT_RATES)
    best = max(rates, key=lambda key: sum(row[key] for row in rows("from").values()))
    return {
        "from": table(
            "from",
            {
                "model": "The model",
                best: "SHOT",
                "from": "`--from`",
                "no names": "Without names",
                "shares": "With `--shares`",
            },
        ),
        "harm": table(
            "harm",
            {
                "model": "The model",
                "from": "`--from`",
                "worst": "Change on the worst pair",
                "kept": "Model kept, %",
                "confidence": "Confidence",
            },
            with_mean=False,
        ),
        "labels-shifted": with_labels(suited=False),
        "labels-suited": with_labels(suited=True),
        "sources": table(
            "sources",
            {
                "first": "First",
                "second": "Second",
                "pooled": "In one folder",
                "both": "`--source`",
                "first and shuffled": "First + shuffled",
                "second and shuffled": "Second + shuffled",
            },
        ),
        "drift": table(
            "drift",
            {
                "target drifted": "Target: drifted",
                "target shares": "Target: new shares",
                "other drifted": "Other domain: drifted",
                "half drifted": "Half the classes: drifted",
                "half shares": "Half the classes: new shares",
            },
        ),
        "distil": table(
            "distil",
            {
                "teacher": "Teacher",
                "student": "Student",
                "agreement": "Agreement",
                "cpu seconds": "CPU seconds",
            },
        ),
    }
