"""Stateless domain-adaptation losses for plain PyTorch."""

from da_losses.adversarial import (
    domain_confusion_loss,
    domain_loss,
    fooling_loss,
    least_squares_loss,
    reverse_gradient,
)
from da_losses.discrepancy import coral_loss, joint_mmd_loss, mmd_loss, tensor_mmd_loss
from da_losses.distances import gaussian_kernel, squared_distances
from da_losses.few_shot import ccsa_loss, dsne_likelihood_loss, dsne_loss
from da_losses.pair_groups import pair_confusion_loss, pair_group_loss
from da_losses.predictions import class_balance_loss, class_confusion_loss, disagreement_loss
from da_losses.prototypical import (
    Prototypes,
    PseudoLabels,
    prototype_scores,
    prototypes,
    pseudo_labels,
)
from da_losses.self_training import consistency_loss, entropy_loss, kl_loss, pseudo_label_loss
from da_losses.tpn import TPNTerms, class_level_loss, sample_level_loss, tpn_loss

__all__ = [
    "Prototypes",
    "PseudoLabels",
    "TPNTerms",
    "ccsa_loss",
    "class_balance_loss",
    "class_confusion_loss",
    "class_level_loss",
    "consistency_loss",
    "coral_loss",
    "disagreement_loss",
    "domain_confusion_loss",
    "domain_loss",
    "dsne_likelihood_loss",
    "dsne_loss",
    "entropy_loss",
    "fooling_loss",
    "gaussian_kernel",
    "joint_mmd_loss",
    "kl_loss",
    "least_squares_loss",
    "mmd_loss",
    "pair_confusion_loss",
    "pair_group_loss",
    "prototype_scores",
    "prototypes",
    "pseudo_label_loss",
    "pseudo_labels",
    "reverse_gradient",
    "sample_level_loss",
    "squared_distances",
    "tensor_mmd_loss",
    "tpn_loss",
]
