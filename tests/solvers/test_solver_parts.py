"""The solvers' parts, against plain NumPy."""

import numpy as np
import pytest
import torch

from da_train.solvers import to_ask
from da_train.solvers.calibration import likeliest_scale
from da_train.solvers.graph import Graph
from da_train.solvers.probe import Ridge
from solvers.clouds import Clouds


def test_the_ridge_and_its_held_out_scores_match_refitting_without_each_row():
    rows, labels = Clouds(classes=3, width=6).draw("source", 5)
    ridge = Ridge.fit(rows, labels, 3, 0.02, torch.ones(15))
    design, truth = np.c_[rows.numpy(), np.ones(15)], np.eye(3)[labels]
    penalty = np.diag([15 * 0.02 * rows.numpy().var(0).sum()] * 6 + [0])

    def scores(kept):
        return design @ np.linalg.solve(
            design[kept].T @ design[kept] + penalty, design[kept].T @ truth[kept]
        )

    np.testing.assert_allclose(ridge(rows), scores(np.arange(15)), atol=1e-4)
    refitted = [scores(np.arange(15) != row)[row] for row in range(15)]
    np.testing.assert_allclose(ridge.held_out, refitted, atol=1e-4)


def test_the_graph_matches_a_matrix_of_all_pairs():
    rows = torch.nn.functional.normalize(Clouds(width=8).draw("source", 220)[0].double() - 1)
    alike = rows.numpy() @ rows.numpy().T - 9 * np.eye(len(rows))
    links = (alike >= np.sort(alike, 1)[:, [-3]]).astype(float)
    links += links.T
    expected = links @ rows.numpy() / links.sum(1, keepdims=True)
    np.testing.assert_allclose(Graph.of(rows, 3).around(rows), expected)


def test_the_likeliest_scale_is_the_one_that_drew_the_labels():
    random = torch.Generator().manual_seed(0)
    scores = torch.randn(20_000, 4, generator=random)
    labels = torch.multinomial((2.5 * scores).softmax(1), 1, generator=random)[:, 0]
    assert likeliest_scale(scores, labels) == pytest.approx(2.5, rel=0.05)


def test_the_images_to_ask_are_doubtful_new_and_unlike_each_other():
    rows, cloud = Clouds(classes=6, noise=0.1).draw("source")
    rows -= rows.mean(0)
    probabilities = torch.where(cloud[:, None] < 4, 0.5, torch.tensor([1.0, 0.0]))
    assert sorted(cloud[to_ask(rows, probabilities, [0], 3)].tolist()) == [1, 2, 3]
    assert sorted(to_ask(rows[:4], probabilities[:4], [0, 2], 10)) == [1, 3]
