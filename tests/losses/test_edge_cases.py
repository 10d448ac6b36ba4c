"""What particular losses promise beyond the shared checks."""

import pytest
import torch
from torch.testing import assert_close

import da_losses as losses
from losses import references
from losses.cases import CASES, CLASSES, draw, gradients, memory


@pytest.mark.parametrize("name", ["distances", "tpn", "tpn-gaussian", "dsne", "ccsa", "mmd"])
def test_accurate_far_from_the_origin(name):
    inputs = draw()
    far = inputs.with_rows(inputs.source + 1e4, inputs.target + 1e4).to(torch.float32)
    near = far.with_rows(far.source.double() - 1e4, far.target.double() - 1e4)
    assert_close(CASES[name].run(far).double(), CASES[name].run(near), rtol=1e-4, atol=1e-5)


def test_distances_are_never_negative():
    points = torch.randn(64, 32, generator=torch.Generator().manual_seed(0))
    assert losses.squared_distances(points, points).min() == 0


def test_prototypes_average_the_rows_that_the_mask_keeps():
    rows = torch.tensor([[1.0, 0], [3, 2], [50, 50], [7, 7], [9, 9]])
    mask = torch.tensor([True, True, False, True, True])
    found = losses.prototypes(rows, torch.tensor([0, 0, 0, 2, -1]), 3, mask)
    assert found.means.tolist() == [[2, 1], [0, 0], [7, 7]]
    assert_close(found.counts, torch.tensor([2.0, 0, 1]))
    assert found.present.tolist() == [True, False, True]


def test_merging_equals_the_prototypes_of_the_union():
    x = draw()
    merged = losses.prototypes(x.source, x.source_labels, CLASSES).merge(
        losses.prototypes(x.target, x.target_labels, CLASSES)
    )
    labels = torch.cat([x.source_labels, x.target_labels])
    assert_close(merged, losses.prototypes(torch.cat(x.domains), labels, CLASSES))


def test_merging_weighs_counts_that_have_decayed_below_one():
    first = losses.Prototypes(torch.tensor([[0.0]]), torch.tensor([0.03]))
    second = losses.Prototypes(torch.tensor([[8.0]]), torch.tensor([0.01]))
    assert_close(first.merge(second).means, torch.tensor([[2.0]]))


def test_scores_are_scaled_distances_and_an_absent_class_never_wins():
    found = losses.Prototypes(torch.tensor([[0.0], [1e6]]), torch.tensor([0.0, 1]))
    scores = losses.prototype_scores(torch.zeros(1, 1), found, temperature=4)
    assert_close(scores[0, 1], torch.tensor(-1e12 / 4))
    assert scores.isfinite().all()
    assert scores.softmax(1).tolist() == [[0, 1]]


def test_pseudo_labels_must_exceed_the_threshold():
    found = losses.pseudo_labels(torch.tensor([[0.0, 0], [0, 0.1], [3, 0]]), threshold=0.5)
    assert found.labels[1:].tolist() == [1, 0]
    assert found.confident.tolist() == [False, True, True]


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_tpn_equals_its_public_parts(kernel):
    x = draw()
    points = torch.cat(x.domains)
    source = losses.prototypes(x.source, x.source_labels, CLASSES)
    labels, confident = losses.pseudo_labels(losses.prototype_scores(x.target, source), 0.8)
    target = losses.prototypes(x.target, labels, CLASSES, confident)
    assert 1 < target.present.sum() < source.present.sum()
    scores = [losses.prototype_scores(points, p) for p in (source, target, source.merge(target))]
    mask = torch.cat([torch.ones(len(x.source), dtype=torch.bool), confident])
    general = losses.class_level_loss(
        x.source, x.source_labels, x.target, labels, CLASSES, kernel, target_mask=confident
    )
    terms = losses.tpn_loss(*x.unlabelled, kernel, threshold=0.8)
    assert_close(terms.general, general)
    assert_close(terms.task, losses.sample_level_loss(*scores, mask))


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_tpn_without_a_confident_target_is_the_source_loss(kernel):
    x = draw()
    terms = losses.tpn_loss(*x.unlabelled, kernel, threshold=1.0)
    assert terms.general == terms.task == 0
    assert terms.general.requires_grad
    assert terms.task.requires_grad
    (whole,) = torch.autograd.grad(terms.total, x.source, retain_graph=True)
    assert_close(whole, gradients(terms.source, x)[0])


def test_tpn_memory_gets_no_gradient():
    remembered = memory()
    remembered[0].means.requires_grad_()
    losses.tpn_loss(*draw().unlabelled, memory=remembered).total.backward()
    assert remembered[0].means.grad is None


def test_dsne_searches_a_large_batch_in_blocks():
    x = draw(sources=700, targets=900)
    distances = torch.cdist(*x.domains).square()
    same = x.source_labels[:, None] == x.target_labels
    gaps = distances.where(same, 0).amax(1) - distances.where(~same, torch.inf).amin(1)
    assert_close(losses.dsne_loss(*x.labelled), (gaps + 1).relu().mean())


@pytest.mark.parametrize("loss", [losses.dsne_loss, losses.dsne_likelihood_loss])
@pytest.mark.parametrize("candidate_label", [0, 1])
def test_dsne_is_zero_when_no_anchor_has_both_partners(loss, candidate_label):
    x = draw()
    value = loss(x.source, x.source_labels * 0, x.target, x.target_labels * 0 + candidate_label)
    assert value == 0
    assert value.requires_grad
    assert not any(gradient.any() for gradient in gradients(value, x))


def test_consistency_without_a_mask_keeps_every_row():
    x = draw()
    expected = references.consistency(*x.paired, torch.ones_like(x.mask))
    assert_close(losses.consistency_loss(*x.paired), expected)


def test_masked_pseudo_labels_may_be_out_of_range():
    x = draw()
    value = losses.pseudo_label_loss(x.target, x.target_labels.where(x.mask, -1), x.mask)
    assert_close(value, CASES["pseudo-label"].run(x))


def test_reverse_gradient_keeps_values_and_flips_the_gradient():
    x = draw()
    flipped = losses.reverse_gradient(x.source, 0.25)
    assert torch.equal(flipped, x.source)
    assert_close(gradients(flipped, x)[0], -0.25 * gradients(x.source, x)[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: losses.tpn_loss(*x.unlabelled, "rbf"), "'linear' or 'gaussian', got 'rbf'"),
        (lambda x: losses.class_level_loss(*x.labelled, 4, "rbf"), "'linear' or 'gaussian'"),
        (lambda x: losses.tpn_loss(*x.unlabelled, temperature=0), "temperature must be positive"),
        (lambda x: losses.tpn_loss(*x.unlabelled[:3], 5, memory=memory()), r"memory \[4, 4\]"),
        (lambda x: losses.mmd_loss(x.source, x.target[:, :2]), r"\[7, 4\] and target \[6, 2\]"),
        (lambda x: losses.mmd_loss(x.source, x.target[:0]), "target must be a non-empty"),
        (lambda x: losses.kl_loss(*x.domains), "shapes must match"),
        (lambda x: losses.joint_mmd_loss(x.domains, x.domains), "rows must match"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(draw())
