"""Features of made-up domains: a Gaussian cloud a class."""

import torch

from da_train.solvers import Problem


class Clouds:
    """`shift` moves the whole target toward class 0, and `drift` moves each class its own way."""

    def __init__(self, classes=5, width=48, noise=0.7, shift=0.0, drift=0.0, seed=0):
        self.random = torch.Generator().manual_seed(seed)
        self.classes, self.noise = classes, noise
        common = 2 * self._normal(width)
        means = self._normal(classes, width) * 0.5
        moved = means + shift * (means[0] - means.mean(0)) + drift * self._normal(classes, width)
        self.means = {"source": common + means, "target": common + moved}
        self.names = torch.nn.functional.normalize(means)

    def _normal(self, *shape):
        return torch.randn(shape, generator=self.random)

    def draw(self, domain, counts=40):
        counts = [counts] * self.classes if isinstance(counts, int) else counts
        labels = torch.arange(self.classes).repeat_interleave(torch.tensor(counts))
        means = self.means[domain][labels]
        return means + self.noise * self._normal(*means.shape), labels

    def problem(self, counts=40, **more):
        return Problem(*self.draw("source"), self.classes, self.draw("target", counts)[0], **more)

    def score(self, solution, counts=200):
        """Accuracy and mean confidence on new target images."""
        rows, labels = self.draw("target", counts)
        confidence, said = solution.head(rows).softmax(1).max(1)
        return float((said == labels).float().mean()), float(confidence.mean())
