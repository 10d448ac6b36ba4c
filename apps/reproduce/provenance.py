"""Which code made a recorded run."""

import ast
import hashlib
import importlib
import inspect
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from da_adapt.fit.recipes import AUGMENTATIONS
from da_adapt.settings.request import behind
from da_train import Regime

_OF_EVERY_METHOD = (
    "da_adapt.fit.recipes",
    "da_backbones.encoder",
    "da_backbones.small",
    "da_data.augment",
    "da_data.sampling",
    "da_train.engine",
    "da_train.muon",
    "da_train.optimizers",
)
_ANNOTATIONS = ("annotation", "returns", "type_params")
_OF_ANNOTATIONS = ("typing", "collections.abc")
_BY_VALUE = ("presets", "AUGMENTATIONS")
_FOLLOWED = ("da_losses.", "da_train.")
_WITHOUT_ARITHMETIC = ("da_losses._checks", "da_train.errors", "da_train.runtime")


@cache
def commit() -> str | None:
    """The checkout's commit, with `+` if the product differs from it. `None` without git."""

    def git(*arguments: str) -> str:
        here = Path(__file__).parent
        return subprocess.check_output(["git", *arguments], cwd=here, text=True).strip()

    try:
        changed = git("status", "--porcelain", "--", ":/packages", ":/apps/adapt")
        return git("rev-parse", "--short=10", "HEAD") + "+" * bool(changed)
    except OSError, subprocess.CalledProcessError:
        return None


@cache
def code_hash(method: str, regime: Regime | None, augment: str | None) -> str:
    """Of a method's file, the losses and parts that it imports, and what trains every method.

    Comments, docstrings, annotations and layout do not count, nor do the presets of another
    `regime`, or augmentations that the run does not take. For `None`, all of them count.
    """
    modules: set[str] = set()
    kinds = [algorithm.kind for algorithm in behind(method) if algorithm.trains]
    presets = [kind.presets.get(regime, {}) if regime else kind.presets for kind in kinds]
    waiting = [kind.__module__ for kind in kinds]
    while waiting:
        modules.add(name := waiting.pop())
        imported = {
            getattr(v, "__module__", "") for v in vars(importlib.import_module(name)).values()
        }
        followed = {other for other in imported if other.startswith(_FOLLOWED)}
        waiting += followed - modules - {*_WITHOUT_ARITHMETIC}
    sources = (
        inspect.getsource(importlib.import_module(n)) for n in sorted({*modules, *_OF_EVERY_METHOD})
    )
    views = sorted({view for algorithm in behind(method) for view in algorithm.uses})
    changes = [AUGMENTATIONS[augment].get(view) for view in views] if augment else AUGMENTATIONS
    words = [*map(meaning, sources), presets, changes]
    return hashlib.sha256(repr(words).encode()).hexdigest()[:10]


def meaning(source: str) -> list[str]:
    """The words of its syntax tree. Unlike `ast.dump`, they are the same in every Python."""
    return list(_words(ast.parse(source)))


def _words(node: object) -> Iterator[str]:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.JoinedStr):  # Its parts depend on the version.
        return
    if isinstance(node, ast.TypeAlias) or getattr(node, "module", None) in _OF_ANNOTATIONS:
        return
    if isinstance(node, ast.AnnAssign) and ast.unparse(node.target) in _BY_VALUE:
        return
    if isinstance(node, ast.AST):
        yield type(node).__name__
        yield from _words([v for field, v in ast.iter_fields(node) if field not in _ANNOTATIONS])
        yield ")"
    elif isinstance(node, list):
        for item in node:
            yield from _words(item)
    elif node is not None:
        yield ascii(node)
