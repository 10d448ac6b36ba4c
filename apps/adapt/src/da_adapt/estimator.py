"""`AdaptedClassifier`: adaptation by scikit-learn's conventions, over embeddings or images."""

import os
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch.utils.data import Dataset

from da_adapt.errors import UsageError
from da_adapt.pipeline import adapt
from da_adapt.read.memory import domain_of, label_text
from da_adapt.settings.parsing import fill
from da_adapt.settings.request import AUTO, SOLVED_BASELINE
from da_adapt.settings.shares import Shares, class_shares
from da_backbones import Classifier, backbone_named, class_name_features
from da_data import Domain, match_classes
from da_train.solvers import Align, Problem


class AdaptedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns the classes from `X`, and is made to predict on data like `X_target`.

    `X` is a table of embeddings, a row an image, or the images themselves. `backbone` is the
    network for images, or the one that made the embeddings. `shares` is as in `adapt`. Rows whose
    label is `unlabelled` join the target, which lets it pass through a `Pipeline`.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"X_target": True}

    def __init__(
        self,
        backbone: str | None = None,
        shares: Shares | None = None,
        unlabelled: object = None,
        seed: int = 0,
    ):
        self.backbone = backbone
        self.shares = shares
        self.unlabelled = unlabelled
        self.seed = seed

    def fit(self, X: Any, y: Any, X_target: Any = None) -> Self:
        """Without a target, it is a linear model of the source."""
        images = _are_images(X)
        if images:
            X, y = _as_files(X, "source"), column_or_1d(y, warn=True)
            X_target = None if X_target is None else _as_files(X_target, "target")
            if len(X) != len(y):
                raise UsageError(f"X has {len(X):,} images and y {len(y):,} labels")
        else:
            X, y = validate_data(self, _detached(X), y, dtype=np.float32)
            X_target = None if X_target is None else self._rows(X_target)
        if self.unlabelled is not None and (new := y == self.unlabelled).any():
            X_target = X[new] if X_target is None else np.concatenate([X_target, X[new]])
            X, y = X[~new], y[~new]
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UsageError("y has one class; a source needs two or more")
        self.model_: Classifier | None = None
        (self._fit_images if images else self._fit_embeddings)(X, labels, X_target)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        check_is_fitted(self)
        if self.model_ is not None:
            columns = [*match_classes(self._names, self.model_.classes).values()]
            found = self.model_.probabilities(_as_files(X, "new").tolist())[:, columns].double()
        else:
            found = self.head_(torch.tensor(self._rows(X)).double()).exp()
        return np.asarray(found / found.sum(1, keepdim=True))

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    @property
    def _names(self) -> list[str]:
        return [label_text(label) for label in self.classes_]

    def _rows(self, X: Any) -> NDArray[np.float32]:
        return np.asarray(validate_data(self, _detached(X), reset=False, dtype=np.float32))

    def _fit_embeddings(self, X: Any, labels: NDArray[np.int64], target: Any) -> None:
        entry = None if self.backbone is None else backbone_named(self.backbone)
        names = class_name_features(entry, self._names) if entry else None
        if names is not None and names.shape[1] != X.shape[1]:
            raise UsageError(f"{self.backbone} makes {names.shape[1]} features, not {X.shape[1]}")
        counts = dict(zip(self._names, np.bincount(labels).tolist(), strict=True))
        problem = Problem(
            torch.tensor(X),
            torch.tensor(labels),
            len(counts),
            None if target is None else torch.tensor(target),
            names=names,
            shares=None if self.shares is None else torch.tensor(class_shares(self.shares, counts)),
            seed=self.seed,
        )
        config = fill({"method": Align.Config}, entry.presets if entry else {})["method"]
        solution = Align(config).solve(problem)
        # In float64, a row's answer does not depend on the rows beside it.
        self.head_, self.doubts_ = solution.head.double(), solution.doubts

    def _fit_images(self, X: Any, labels: NDArray[np.int64], target: Any) -> None:
        names = self._names
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            run = adapt(
                Domain.of("X", X.tolist(), [names[label] for label in labels]),
                None if target is None else Domain.of("X_target", target.tolist()),
                folder,
                method=SOLVED_BASELINE if target is None else AUTO,
                backbone=self.backbone,
                shares=self.shares,
                seed=self.seed,
                settings={"report": False},
                quiet=True,
            )
            self.model_, self.doubts_ = run.model, run.metrics["doubts"]


def _are_images(X: Any) -> bool:
    if isinstance(X, Dataset):
        return True
    listed = isinstance(X, Sequence | np.ndarray | torch.Tensor) and getattr(X, "ndim", 1) > 0
    first: Any = X[0] if listed and len(X) else None
    return isinstance(first, str | os.PathLike | bytes | Image.Image) or np.ndim(first) > 1


def _as_files(X: Any, role: str) -> NDArray[np.object_]:
    domain = domain_of(X, role, labelled=False)
    return np.array([domain.image(index) for index in range(len(domain))], object)


def _detached(X: Any) -> Any:
    return X.float().numpy(force=True) if isinstance(X, torch.Tensor) else X
