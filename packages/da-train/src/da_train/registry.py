"""The methods by name. The command, the tests and the docs' table all read this."""

from typing import Any

from da_train.errors import TrainingError
from da_train.method import Method
from da_train.methods.adda import ADDA
from da_train.methods.ccsa import CCSA
from da_train.methods.cdan import CDAN
from da_train.methods.coral import CORAL
from da_train.methods.dan import DAN
from da_train.methods.dann import DANN
from da_train.methods.dc import DomainConfusion
from da_train.methods.dirt_t import DIRTT
from da_train.methods.dsne import DSNE
from da_train.methods.dsne_teacher import DSNETeacher
from da_train.methods.fada import FADA
from da_train.methods.fine_tune import FineTune
from da_train.methods.g2a import GenerateToAdapt
from da_train.methods.jan import JAN
from da_train.methods.mcc import MCC
from da_train.methods.mcd import MCD
from da_train.methods.rtn import RTN
from da_train.methods.sbada_gan import SBADAGAN
from da_train.methods.self_ensembling import SelfEnsembling
from da_train.methods.source_only import SourceOnly
from da_train.methods.teacher import TeacherLabels
from da_train.methods.tpn import TPN, TPNGeneral, TPNTask
from da_train.methods.vada import VADA

METHODS: dict[str, type[Method[Any]]] = {
    "teacher": TeacherLabels,
    "source-only": SourceOnly,
    "tpn": TPN,
    "tpn-gen": TPNGeneral,
    "tpn-task": TPNTask,
    "dsne": DSNE,
    "dsne-teacher": DSNETeacher,
    "fine-tune": FineTune,
    "ccsa": CCSA,
    "fada": FADA,
    "dann": DANN,
    "dc": DomainConfusion,
    "dan": DAN,
    "rtn": RTN,
    "jan": JAN,
    "adda": ADDA,
    "mcd": MCD,
    "self-ensembling": SelfEnsembling,
    "vada": VADA,
    "dirt-t": DIRTT,
    "g2a": GenerateToAdapt,
    "sbada-gan": SBADAGAN,
    "coral": CORAL,
    "cdan": CDAN,
    "mcc": MCC,
}


def method_named(name: str) -> type[Method[Any]]:
    if name not in METHODS:
        raise TrainingError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]
