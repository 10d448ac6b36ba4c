"""From `KEY=VALUE` settings to typed dataclasses."""

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from da_adapt.errors import UsageError

T = TypeVar("T")
Settings = Mapping[str, Any]

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def keys_of(kinds: Sequence[Any]) -> list[str]:
    return [field.name for kind in kinds for field in fields(kind)]


def refuse_unknown(settings: Settings, known: Sequence[str], method: str) -> None:
    for key in settings:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            hint = (
                f"did you mean {close[0]}?" if close else f"choose from {', '.join(sorted(known))}"
            )
            raise UsageError(f"unknown setting {key!r} for {method}; {hint}")


def fill(kind: type[T], settings: Settings) -> T:
    """The dataclass `kind`, with those of `settings` that are its fields."""
    hints = get_type_hints(kind)
    return kind(
        **{key: convert(key, settings[key], hints[key]) for key in hints if key in settings}
    )


def convert(key: str, value: object, kind: Any) -> Any:
    text = str(value).strip()
    if get_origin(kind) in (Union, UnionType):
        if text.lower() == "none":
            return None
        (kind,) = (option for option in get_args(kind) if option is not NoneType)
    if get_origin(kind) is Literal:
        options = {str(option): option for option in get_args(kind)}
        if text not in options:
            raise UsageError(f"{key} must be one of {', '.join(options)}, not {text!r}")
        return options[text]
    if kind is bool:
        if text.lower() not in _BOOLEANS:
            raise UsageError(f"{key} must be true or false, not {text!r}")
        return _BOOLEANS[text.lower()]
    if kind in (int, float):
        try:
            number = kind(text)
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            noun = "whole number" if kind is int else "number"
            raise UsageError(f"{key} must be a {noun}, zero or more, not {text!r}")
        return number
    return text
