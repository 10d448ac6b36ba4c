"""The engine's parts, each against a direct calculation."""

import copy
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from da_train import Context, Interrupted, Optimization, Runtime, Teacher, Trainer, TrainingError
from da_train.batch_norm import on_batch_statistics
from da_train.guide import find_guide
from da_train.muon import Muon
from da_train.prototypes import prototype_head
from train.tiny_task import BATCH, batch_at, build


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


def test_the_teacher_gives_no_image_a_class_that_is_known_to_be_absent():
    def labels(shares):
        method = build("teacher")
        method = type(method)(method.encoder, replace(method.task, shares=shares), method.config)
        method.teacher.head.bias.data[1] = 5
        ctx = Context(Runtime("fp32"), BATCH)
        return set(method.pseudo_labels(batch_at(0)["target"], ctx).labels.tolist())

    assert labels(None) == {1}
    assert 1 not in labels((0.5, 0.0, 0.5))


def test_a_stop_between_two_rows_leaves_no_mark_in_the_log(tmp_path):
    def log(stop_at=None):
        def batches(steps, views):
            for step in steps:
                if step == stop_at:
                    signal.raise_signal(signal.SIGINT)
                yield batch_at(step)

        trainer = Trainer(300, checkpoint=tmp_path / "state")
        return trainer.fit(build("source-only"), batches).log

    whole = log()
    (tmp_path / "state").unlink()
    with pytest.raises(Interrupted):
        log(stop_at=100)
    assert log() == whole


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


def test_a_copy_on_batch_statistics_removes_a_shift_and_takes_a_lone_row():
    layer, rows = torch.nn.BatchNorm1d(2).eval(), torch.tensor([[9.0, 1], [11, 3]])
    own = on_batch_statistics(layer).eval()
    assert own(rows).flatten().tolist() == pytest.approx([-1, -1, 1, 1], abs=1e-4)
    assert torch.equal(own(rows[:1]), layer(rows[:1]))
