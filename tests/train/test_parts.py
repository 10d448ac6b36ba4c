"""The engine's parts, each against a direct calculation."""

import copy
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from da_train import Optimization, Teacher, Trainer, TrainingError
from da_train.clusters import ClusterLabels
from da_train.guide import find_guide
from da_train.muon import Muon
from da_train.prototypes import prototype_head
from train.tiny_task import CLASSES, batch_at, build


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_a_teacher_averages_weights_and_statistics_and_never_trains():
    encoder, head = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)), nn.Linear(4, 2)
    teacher, before = Teacher(encoder, head).train(), copy.deepcopy(encoder)
    encoder(torch.randn(8, 3))
    nn.init.normal_(encoder[0].weight)
    teacher(torch.randn(8, 3))
    teacher.follow(encoder, head, decay=0.75)
    for key in ("0.weight", "1.running_mean", "1.running_var"):
        expected = 0.75 * before.state_dict()[key] + 0.25 * encoder.state_dict()[key]
        assert_close(teacher.encoder.state_dict()[key], expected)


def test_muon_steps_along_the_gradients_polar_factor():
    kernel = nn.Parameter(torch.zeros(6, 4, 3, 3))
    kernel.grad = torch.randn_like(kernel)
    Muon([{"params": [kernel], "lr": 1.0}], 0.9, 0.0, torch.float32).step()
    left, _, right = torch.linalg.svd(kernel.grad.flatten(1), full_matrices=False)
    along = left.T @ -kernel.detach().flatten(1) @ right.T
    assert_close(along, along.diagonal().diag(), atol=1e-4, rtol=0)
    assert (along.diagonal() - 1).abs().max() < 0.35


def test_the_final_prototypes_are_means_over_the_confident_images():
    source, labels = torch.tensor([[0.0], [2.0], [10.0], [50.0]]), torch.tensor([0, 0, 1, 2])
    target = torch.tensor([[4.0], [5.5], [12.0], [14.0]])  # 5.5 is as near to 1 as to 10.
    head = prototype_head(source, labels, target, 3, 1.0, 0.6, "combined")
    assert head.source.flatten().tolist() == [1, 10, 50]
    assert head.target.flatten().tolist() == [4, 13, 50]
    assert_close(head.combined.flatten(), torch.tensor([2.0, 12, 50]))


def blobs(labels, means, shift=0.0):
    return means[labels] + shift + 0.5 * torch.randn(len(labels), means.shape[1])


@pytest.mark.parametrize("present", [[0, 1, 2, 3], [0, 0, 0, 0, 0, 1, 2, 3], [1, 3], [2]])
def test_clusters_label_a_shifted_target_whatever_its_class_shares(present):
    means, labels = torch.randn(4, 32), torch.arange(200) % 4
    truth = torch.tensor(present).repeat(240 // len(present))
    shift = 1.0 * torch.randn(32)
    target = blobs(truth, means, shift)
    clusters = ClusterLabels(blobs(labels, means), labels, target, 4)
    assert clusters.trust > 0.5
    for images in (target, blobs(truth, means, shift)):
        assert (clusters(images).argmax(1) == truth).float().mean() > 0.97


@pytest.mark.parametrize(
    ("targets", "shift", "aligned"), [(20, 1.0, True), (200, 1.0, False), (20, 0.0, False)]
)
def test_tpn_steps_in_for_a_new_domain_too_small_to_cluster(targets, shift, aligned):
    means, labels = torch.randn(CLASSES, 32), torch.arange(200) % CLASSES
    embeddings = {"source": blobs(labels, means)}
    embeddings["target"] = blobs(labels[:targets], means, shift * torch.randn(32))
    data = SimpleNamespace(embed=lambda _, domain: embeddings[domain], labels=lambda _: labels)
    method = build("auto", clusters=0.4, tpn_weight=0, sparse_tpn_weight=0.6)
    method.task = replace(method.task, has_shots=False)
    method.prepare(data)
    assert method.tpn_weight == pytest.approx(0.6 if aligned else 0)


def test_clusters_are_not_trusted_in_the_sources_own_domain():
    means, labels = torch.randn(4, 32), torch.arange(200) % 4
    assert ClusterLabels(blobs(labels, means), labels, blobs(labels, means), 4).trust == 0


@pytest.mark.parametrize(
    ("counts", "guided"),
    [
        ([100, 120, 90, 110], False),
        ([200, 90, 40, 20], True),
        ([100] * 30 + [0], True),
        ([5, 5, 5, 5], True),
    ],
)
def test_the_baseline_guides_unless_the_classes_are_clearly_even(counts, guided):
    logits = 20 * torch.eye(len(counts)).repeat_interleave(torch.tensor(counts), 0)
    data = SimpleNamespace(embed=lambda network, domain: logits)
    assert (find_guide(nn.Linear(1, 1), data) is not None) == guided


def test_the_engine_takes_a_plain_stream_and_says_when_it_runs_out():
    history = Trainer(5).fit(build("dann"), map(batch_at, range(5)))
    assert [row["step"] for row in history.log] == [1, 2, 3, 4, 5]
    with pytest.raises(TrainingError, match="ran out at step 3 of 5"):
        Trainer(5).fit(build("dann"), map(batch_at, range(3)))


def test_a_stream_need_not_tell_the_plain_source_from_the_augmented():
    batch = {name: batch_at(0)[name] for name in ("source", "source_labels", "target")}
    assert "fooling" in Trainer(4).fit(build("adda"), [batch] * 4).log[-1]


def test_a_batch_cannot_carry_target_labels():
    batch = batch_at(0) | {"target_labels": torch.zeros(7)}
    with pytest.raises(TrainingError, match="no field 'target_labels'"):
        Trainer(1).fit(build("dann"), [batch])


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("cosine", [0.1, 1, 0.5]), ("plateau", [0.1, 1, 0.9]), ("constant", [1, 1, 1])],
)
def test_schedules(schedule, expected):
    settings = Optimization(schedule=schedule, warmup=0.1)
    assert [settings.factor(step, 100) for step in (0, 10, 55)] == pytest.approx(expected)
