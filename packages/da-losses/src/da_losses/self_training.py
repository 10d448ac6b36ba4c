"""Losses that pull a prediction toward a teacher's, a pseudo-label, or certainty."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from da_losses._checks import check_matrices, check_per_row, check_same_shape
from da_losses._numerics import upcast


def consistency_loss(
    student_logits: Tensor, teacher_logits: Tensor, mask: Tensor | None = None
) -> Tensor:
    """Σ_i mask_i · mean_c (softmax(student)_ic − softmax(teacher)_ic)² / n, for logits [n, C].

    The teacher gets no gradient. Masked rows still count in n, so the loss grows with the share of
    rows that `mask` [n] keeps, and is zero when it keeps none.
    """
    check_same_shape(student_logits=student_logits, teacher_logits=teacher_logits)
    check_per_row(student_logits, mask=mask)
    student = upcast(student_logits, teacher_logits).softmax(1)
    teacher = upcast(teacher_logits.detach(), student_logits).softmax(1)
    errors = (student - teacher).square()
    return (errors if mask is None else errors * mask[:, None]).mean()


def kl_loss(student_logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """The mean over rows of KL(softmax(teacher) ‖ softmax(student)), for finite logits [n, C].

    The teacher gets no gradient.
    """
    check_same_shape(student_logits=student_logits, teacher_logits=teacher_logits)
    student = upcast(student_logits, teacher_logits).log_softmax(1)
    teacher = upcast(teacher_logits.detach(), student_logits).log_softmax(1)
    return (teacher.exp() * (teacher - student)).sum(1).mean()


def pseudo_label_loss(student_logits: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    """−Σ_i mask_i · log softmax(student)_{i, label_i} / n, for logits [n, C] and labels [n].

    Masked rows still count in n, and their labels may be anything. Zero when `mask` [n] keeps none.
    """
    check_matrices(student_logits=student_logits)
    check_per_row(student_logits, labels=labels, mask=mask)
    labels = labels.long().where(mask.bool(), 0)
    return (cross_entropy(upcast(student_logits), labels, reduction="none") * mask).mean()


def entropy_loss(logits: Tensor) -> Tensor:
    """The mean over rows of −Σ_c p_c log p_c, with p the softmax of finite logits [n, C].

    In nats, from 0 to log C. A class of probability zero adds nothing.
    """
    check_matrices(logits=logits)
    log_p = upcast(logits).log_softmax(1)
    return -(log_p.exp() * log_p).sum(1).mean()
