"""Other ways to use the same frozen features. Each gives probabilities for a case's test images."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from da_train.solvers.graph import Graph
from da_train.solvers.spaces import class_means, second_moment, whitening
from field_cases import Case

Predict = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Rows:
    source: Tensor
    labels: Tensor
    target: Tensor
    test: Tensor

    @classmethod
    def of(cls, case: Case, fitted: Callable[[Tensor], Predict] | None = None) -> Self:
        """Rows of length one, after a map that is `fitted` to each domain by itself."""
        unlabelled = case.problem.target
        assert unlabelled is not None
        source, target, test = map(
            normalize, (case.source.features, unlabelled, case.test.features)
        )
        if fitted:
            own, new = fitted(source), fitted(target)
            source, target, test = map(normalize, (own(source), new(target), new(test)))
        return cls(source, case.source.labels, target, test)

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def regression(self) -> Predict:
        return _regression(self.source, self.labels, self.classes)


def _centring(rows: Tensor) -> Predict:
    return lambda new: new - rows.mean(0)


def _whitening(rows: Tensor) -> Predict:
    matrix = whitening(second_moment(rows - rows.mean(0)), 5 / rows.shape[1])
    return lambda new: (new - rows.mean(0)) @ matrix


def _regression(
    rows: Tensor,
    labels: Tensor,
    classes: int,
    weights: Tensor | None = None,
    even: bool = True,
    penalty: float = 0.1,
) -> Predict:
    model = LogisticRegression(
        alpha=penalty, max_iter=300, class_weight="balanced" if even else None
    )
    model.fit(rows.double().numpy(), labels.numpy(), None if weights is None else weights.numpy())
    columns = one_hot(torch.from_numpy(model.classes_), classes).float()
    return lambda new: torch.from_numpy(model.predict_proba(new.numpy())).float() @ columns


def plain(case: Case) -> Tensor:
    rows = Rows.of(case)
    return rows.regression()(rows.test)


def centred(case: Case) -> Tensor:
    rows = Rows.of(case, _centring)
    return rows.regression()(rows.test)


def names_alone(case: Case) -> Tensor:
    assert case.source.names is not None
    return (100 * normalize(case.test.features) @ case.source.names.T).softmax(1)


def all_labels(case: Case) -> Tensor:
    rows = Rows.of(case, _whitening)
    return _regression(rows.target, case.target.labels, rows.classes, even=False)(rows.test)


def floor(case: Case) -> Tensor:
    """Whitening, then five rounds of self-training on smoothed and half-balanced guesses."""
    rows = Rows.of(case, _whitening)
    predict, graph = rows.regression(), Graph.of(rows.target, 7)
    wanted = (rows.labels.bincount() / len(rows.labels) + 1 / rows.classes) / 2
    source_weights = torch.full([len(rows.source)], min(1, len(rows.target) / len(rows.source)))
    for trusted in (0.4, 0.525, 0.65, 0.775, 0.9):
        guesses, factors = graph.smoothed(predict(rows.target), 0.7), torch.ones(rows.classes)
        for _ in range(30):
            factors = factors * wanted / normalize(guesses * factors, 1).mean(0)
        sureness, labels = normalize(guesses * factors.sqrt(), 1).max(1)
        same = labels[:, None] == labels
        kept = (same & (sureness[:, None] < sureness)).sum(1) < trusted * same.sum(1)
        predict = _regression(
            torch.cat([rows.source, rows.target[kept]]),
            torch.cat([rows.labels, labels[kept]]),
            rows.classes,
            torch.cat([source_weights, torch.ones(int(kept.sum()))]),
        )
    return predict(rows.test)


def shift_of_shares(case: Case, aligned: bool) -> Tensor:
    """EM for label shift (Saerens et al., 2002)."""
    rows = Rows.of(case, _centring if aligned else None)
    predict, shares = rows.regression(), torch.ones(rows.classes)
    guesses = predict(rows.target)
    for _ in range(20):
        shares = normalize(guesses * shares, 1).mean(0)
    return normalize(predict(rows.test) * shares, 1)


def label_propagation(case: Case, alpha: float) -> Tensor:
    """Zhou et al. (2004), on one graph over both domains."""
    rows = Rows.of(case, _centring)
    model = LabelSpreading(gamma=10, alpha=alpha, max_iter=1000)
    labels = torch.cat([rows.labels, torch.full([len(rows.target)], -1)])
    model.fit(torch.cat([rows.source, rows.target]).numpy(), labels.numpy())
    return torch.from_numpy(model.predict_proba(rows.test.numpy()))


def unbalanced_transport(case: Case, marginal_penalty: float) -> Tensor:
    """The source's labels are carried to the target (Chizat et al., 2018), and learnt there."""
    import ot

    rows = Rows.of(case, _centring)
    costs = (1 - rows.target @ rows.source.T).double()
    masses = (torch.full([size], 1 / size).double() for size in costs.shape)
    plan = ot.sinkhorn_unbalanced(*masses, costs, 0.05, marginal_penalty)
    labels = (plan @ one_hot(rows.labels).double()).argmax(1)
    return _regression(rows.target, labels, rows.classes)(rows.test)


def gaussian_transduction(case: Case, anchor: float, prior: float) -> Tensor:
    """TransCLIP (Zanella et al., 2024) or, with an anchor, StatA (Zanella et al., 2025).

    The regression on centred features stands in for their class names, which do far worse here.
    """
    rows = Rows.of(case, _centring)
    predict, target, graph = rows.regression(), rows.target, Graph.of(rows.target, 3)
    first = guesses = predict(target)
    anchors = normalize(class_means(rows.source, rows.labels, rows.classes))
    anchor_variance = (first.T[:, :, None] * (target - anchors[:, None]) ** 2).sum(0).mean(0)

    def likelihood(new: Tensor) -> Tensor:
        squares = ((new[:, None] - means) ** 2 / variances + variances.log()).sum(2)
        return -squares / 2 / 50  # The temperature of both papers' code.

    for _ in range(10):
        sizes = guesses.sum(0)[:, None]
        own = sizes / (sizes + anchor)
        means = normalize(own * (guesses.T @ target / sizes) + (1 - own) * anchors)
        squares = (guesses.T[:, :, None] * (target - means[:, None]) ** 2).sum(1)
        variances = (squares.sum(0) / len(target)).expand_as(squares)
        if anchor:
            anchored = anchor_variance + (anchors - means) ** 2
            variances = own * squares / sizes + (1 - own) * anchored
        evidence = prior * first.log() + likelihood(target)
        for _ in range(5):
            guesses = (evidence + graph.around(guesses)).softmax(1)
    return (prior * predict(rows.test).log() + likelihood(rows.test)).softmax(1)


def from_skada(case: Case, adapter: str, **options: Any) -> Tensor:
    """One of skada's shallow methods on centred features, then the regression."""
    import skada

    rows = Rows.of(case, _centring)
    both = torch.cat([rows.source, rows.target]).double().numpy()
    domains = np.repeat([1, -1], [len(rows.source), len(rows.target)])
    fitted = getattr(skada, adapter)(**options)
    moved = torch.from_numpy(fitted.fit_transform(both, sample_domain=domains)[domains > 0])
    test = fitted.transform(rows.test.double().numpy(), sample_domain=np.full(len(rows.test), -1))
    # These methods gain one to four points from a stronger penalty.
    return _regression(moved, rows.labels, rows.classes, penalty=1)(torch.from_numpy(test))
