"""From `KEY=VALUE` settings to typed dataclasses."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import fields
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from da_adapt.errors import UsageError
from da_adapt.settings.sections import Sections
from da_train import Share

type Given = Mapping[str, Any]
"""Values by `KEY` or `SECTION.KEY`."""

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def keys_of(sections: Sections) -> set[str]:
    return {
        prefix + field.name
        for name, kind in sections.items()
        for field in fields(kind)
        for prefix in ("", f"{name}.")
    }


def refuse_unknown(given: Iterable[str], known: set[str], whose: str) -> None:
    for key in given:
        if key not in known:
            short = sorted(name for name in known if "." not in name)
            close = difflib.get_close_matches(key, known if "." in key else short, n=1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(short)}"
            raise UsageError(f"unknown setting {key!r} for {whose}; {hint}")


def fill(sections: Sections, *layers: Given) -> dict[str, Any]:
    """Each section's dataclass. A later layer wins; keys of other sections are passed over."""
    hints = {name: get_type_hints(kind, include_extras=True) for name, kind in sections.items()}
    values: dict[str, dict[str, Any]] = {name: {} for name in sections}
    for layer in layers:
        for key, value in layer.items():
            prefix, _, field = key.rpartition(".")
            owners = [name for name in sections if field in hints[name] and prefix in ("", name)]
            if len(owners) > 1:
                meanings = " or ".join(f"{name}.{field}" for name in owners)
                raise UsageError(f"the setting {key} has two meanings; write {meanings}")
            for name in owners:
                values[name][field] = convert(key, value, hints[name][field])
    return {name: kind(**values[name]) for name, kind in sections.items()}


def qualified(sections: Sections, layer: Given) -> Given:
    """`layer` with each key tied to the one of `sections` that has it."""
    known = keys_of(sections)
    pairs = ((f"{name}.{key}", value) for key, value in layer.items() for name in sections)
    return {key: value for key, value in pairs if key in known}


def convert(key: str, value: object, kind: Any) -> Any:
    text = str(value).strip()
    if get_origin(kind) is Union:
        if text.lower() == "none":
            return None
        kind = next(option for option in get_args(kind) if option is not NoneType)
    if get_origin(kind) is Literal:
        options = {str(option): option for option in get_args(kind)}
        if text not in options:
            raise UsageError(f"{key} must be one of {', '.join(options)}, not {text!r}")
        return options[text]
    if kind is bool:
        if text.lower() not in _BOOLEANS:
            raise UsageError(f"{key} must be true or false, not {text!r}")
        return _BOOLEANS[text.lower()]
    if kind in (int, float, Share):
        try:
            number = int(text) if kind is int else float(text)
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            noun = "whole number" if kind is int else "number"
            raise UsageError(f"{key} must be a {noun}, zero or more, not {text!r}")
        if kind == Share and number > 1:
            raise UsageError(f"{key} must be from 0 to 1")
        return number
    return text if kind is str else value
