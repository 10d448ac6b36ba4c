"""The methods by name. The command, the tests and the docs' table all read this."""

from typing import Any

from da_train.errors import TrainingError
from da_train.method import Method
from da_train.methods.ccsa import CCSA
from da_train.methods.dsne import DSNE
from da_train.methods.dsne_teacher import DSNETeacher
from da_train.methods.fine_tune import FineTune
from da_train.methods.source_only import SourceOnly
from da_train.methods.tpn import TPN, TPNGeneral, TPNTask

METHODS: dict[str, type[Method[Any]]] = {
    "source-only": SourceOnly,
    "tpn": TPN,
    "tpn-gen": TPNGeneral,
    "tpn-task": TPNTask,
    "dsne": DSNE,
    "dsne-teacher": DSNETeacher,
    "fine-tune": FineTune,
    "ccsa": CCSA,
}


def method_named(name: str) -> type[Method[Any]]:
    if name not in METHODS:
        raise TrainingError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]
