"""Stateless domain-adaptation losses for plain PyTorch."""

from da_losses.distances import gaussian_kernel, squared_distances
from da_losses.few_shot import ccsa_loss, dsne_likelihood_loss, dsne_loss
from da_losses.prototypical import (
    Prototypes,
    PseudoLabels,
    prototype_scores,
    prototypes,
    pseudo_labels,
)
from da_losses.self_training import consistency_loss, entropy_loss, pseudo_label_loss
from da_losses.tpn import TPNTerms, class_level_loss, sample_level_loss, tpn_loss

__all__ = [
    "Prototypes",
    "PseudoLabels",
    "TPNTerms",
    "ccsa_loss",
    "class_level_loss",
    "consistency_loss",
    "dsne_likelihood_loss",
    "dsne_loss",
    "entropy_loss",
    "gaussian_kernel",
    "prototype_scores",
    "prototypes",
    "pseudo_label_loss",
    "pseudo_labels",
    "sample_level_loss",
    "squared_distances",
    "tpn_loss",
]
