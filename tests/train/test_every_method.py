"""What every compared method promises."""

import copy
import signal
from collections import defaultdict

import pytest
import torch
from torch.nn.functional import kl_div
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from da_train import (
    METHODS,
    Batch,
    Context,
    Interrupted,
    Optimization,
    Runtime,
    Task,
    Trainer,
    TrainingError,
)
from da_train.method import Pace
from da_train.networks import Conditioning
from da_train.optimizers import Optimizers
from train import tiny_task
from train.tiny_task import BATCH, GENERATIVE, batch_at, build, train

every_method = pytest.mark.parametrize("name", METHODS)


@every_method
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_every_term_reaches_the_gradient_and_only_named_networks_move(name, precision, monkeypatch):
    method, apply = build(name), Optimizers.apply
    reached = defaultdict(set)

    def watched(optimizers, update):
        named = {
            f"{network}.{key}": parameter
            for network in update.networks
            for key, parameter in method.get_submodule(network).named_parameters()
        }
        for term, loss in update.losses.items():
            found = torch.autograd.grad(
                loss, [*named.values()], retain_graph=True, materialize_grads=True
            )
            reached[term] |= {key for key, g in zip(named, found, strict=True) if g.any()}
        before = {key: parameter.clone() for key, parameter in method.named_parameters()}
        apply(optimizers, update)
        moved = {key for key, p in method.named_parameters() if not torch.equal(p, before[key])}
        assert moved <= named.keys()

    monkeypatch.setattr(Optimizers, "apply", watched)
    train(method, precision)
    assert [term for term, parameters in reached.items() if not parameters] == []
    trainable = {key for key, p in method.named_parameters() if p.requires_grad}
    assert set().union(*reached.values()) == trainable


@pytest.mark.parametrize("name", [name for name in METHODS if name != "source-only"])
def test_the_target_changes_the_encoder_that_ships(name, monkeypatch):
    def shipped():
        method = train(build(name))
        encoder = method.encoder if name.startswith("tpn") else method.result(None)[0]
        return encoder(batch_at(0)["target"])

    def other_targets(step, shape):
        batch = batch_at(step, shape)
        return batch | {view: 1 - batch[view] for view in ("target", "target_strong", "shots")}

    first = shipped()
    monkeypatch.setattr(tiny_task, "batch_at", other_targets)
    assert not torch.equal(shipped(), first)


class RefuseToWait(TorchDispatchMode):
    """Fails on what would make a GPU hand a value, or a shape, back to Python."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        if operation is torch.ops.aten.index.Tensor:
            assert all(index is None or index.dtype != torch.bool for index in arguments[1])
        else:
            assert not waits & set(operation.tags), operation
        return operation(*arguments, **options or {})


@every_method
def test_a_step_reads_no_value_back(name, monkeypatch):
    step, watched = Trainer._step, []

    def guarded(*arguments):
        with RefuseToWait():
            watched.append(step(*arguments))

    monkeypatch.setattr(Trainer, "_step", guarded)
    train(build(name), optimization=Optimization())
    assert len(watched) == tiny_task.STEPS


@every_method
def test_resume_is_exact(name, tmp_path):
    def stop_late(row, step):
        if step == 4:
            signal.raise_signal(signal.SIGINT)

    options = {"optimization": Optimization(), "checkpoint": tmp_path / "state"}
    with pytest.raises(Interrupted):
        train(build(name), track=stop_late, **options)
    resumed, whole = train(build(name), **options), train(build(name), "fp32", Optimization())
    assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", [name for name in METHODS if name not in GENERATIVE])
def test_trains_on_features(name):
    method = build(name, shape=(12,))
    before = copy.deepcopy(method.encoder)
    assert not torch.equal(train(method).encoder[1].weight, before[1].weight)


@pytest.mark.parametrize("name", GENERATIVE)
@pytest.mark.parametrize(("shape", "cause"), [((12,), "features"), ((3, 65, 65), "65×65 images")])
def test_generative_methods_say_that_they_need_small_images(name, shape, cause):
    with pytest.raises(TrainingError, match=f"{name} generates small images.*{cause}"):
        build(name, shape)


@pytest.mark.parametrize("name", ["dann", "cdan"])
def test_the_encoder_climbs_the_loss_that_the_discriminator_descends(name):
    method = build(name)

    def domain_loss():
        ctx = Context(Runtime("fp32"), BATCH, step=1, steps=2)
        return next(method.step(Batch(batch_at(0)), ctx)).losses["domain"]

    def change_after_descent(network):
        before = domain_loss()
        method.zero_grad()
        before.backward()
        torch.optim.SGD(network.parameters(), lr=0.1).step()
        return domain_loss() - before

    assert change_after_descent(method.discriminator) < 0
    assert change_after_descent(method.encoder[3]) > 0


def test_the_sketch_of_a_wide_product_keeps_its_inner_products():
    torch.manual_seed(0)
    conditioning = Conditioning(200, 30)
    embeddings, classes = torch.randn(4, 200) + 1, torch.rand(4, 30).softmax(1)
    sketch = conditioning(embeddings, classes)
    assert sketch.shape == (4, conditioning.size) == (4, 1024)
    exact = (embeddings @ embeddings.T) * (classes @ classes.T)
    assert_close(sketch @ sketch.T, exact, rtol=0.3, atol=0)


def test_virtual_adversarial_noise_is_far_worse_than_random_noise_of_its_length():
    method, images = build("vada"), batch_at(0)["target"]
    logits = method.head(method.encoder(images))
    adversarial = method.vat_loss(Context(Runtime("fp32"), BATCH), images, logits)
    noise = 0.1 * images.std((1, 2, 3), keepdim=True) * torch.randn_like(images)
    noisy = method.head(method.encoder(images + noise)).log_softmax(1)
    assert adversarial > 5 * kl_div(noisy, logits.softmax(1), reduction="batchmean") > 0


def test_dirt_t_refreshes_its_teacher_from_the_average():
    once, always = (train(build("dirt-t", refine=0.5, refreshes=n)) for n in (1, 3))
    vada = train(build("vada"), steps=3)
    assert_close(once.teacher.state_dict(), vada.average.state_dict())
    assert not torch.equal(always.teacher.head.weight, once.teacher.head.weight)


def test_dirt_t_refines_the_average_and_not_the_last_weights():
    method = train(build("vada"))
    refining = build("dirt-t")
    refining.load_state_dict(method.state_dict(), strict=False)
    refining.stages()[1].start()
    assert_close(refining.encoder.state_dict(), method.average.encoder.state_dict())
    assert not torch.equal(refining.encoder[1].weight, method.encoder[1].weight)


@pytest.mark.parametrize(
    ("name", "options", "view"),
    [
        ("vada", {}, "target"),
        ("dirt-t", {"refine": 1.0}, "target"),
        ("self-ensembling", {}, "target_strong"),
        ("tpn", {"separate_passes": True, "pretrain": 0.0}, "target"),
    ],
)
def test_batch_norm_keeps_the_statistics_of_the_target_alone(name, options, view):
    method, images = build(name, **options), batch_at(0)[view]
    method.encoder.insert(0, torch.nn.BatchNorm2d(1, affine=False))
    method.build()
    train(method, steps=1)
    assert_close(method.encoder[0].running_mean.cpu(), 0.1 * images.mean().view(1))


@pytest.mark.parametrize(
    ("updates", "anchors"),
    [
        ("joint", [{"source", "shots"}]),
        ("alternating", [{"source"}, {"shots"}]),
        ("target", [{"shots"}]),
    ],
)
def test_dsnes_student_takes_the_updates_that_are_asked_for(updates, anchors):
    method = build("dsne-teacher", updates=updates)
    taken = method.student_step(Batch(batch_at(0)), Context(Runtime("fp32"), BATCH))
    assert [update.losses.keys() & {"source", "shots"} for update in taken] == anchors


@pytest.mark.parametrize("classes", [7, 31, 345])
def test_tpn_on_a_whole_network_aligns_distant_targets_of_any_number_of_classes(classes):
    source = torch.eye(classes, classes + 1)
    target = 0.2 * source
    target[:, -1] = (1 - 0.2**2) ** 0.5
    task, kind = Task(classes, classes + 1, (classes + 1,), 4 * classes), METHODS["tpn"]
    own = {k: v for k, v in kind.presets["fine-tuning"].items() if hasattr(kind.Config, k)}
    method = kind(torch.nn.Identity(), task, kind.Config(**own))
    batch = Batch({"source": source, "source_labels": torch.arange(classes), "target": target})
    (update,) = method.step(batch, Context(Runtime("fp32"), classes))
    # Each class's prototypes are 2 − 2 × 0.2 apart, and Eq. 5 counts that 1.5 times.
    assert float(update.losses["general"]) == pytest.approx(1.5 * 1.6, rel=1e-4)


def test_mcd_ships_the_mean_of_its_heads():
    method, embeddings = build("mcd"), torch.randn(4, tiny_task.EMBEDDING)
    _, head = method.result(None)
    assert_close(head(embeddings), sum(own(embeddings) for own in method.heads) / 2)


@every_method
def test_paces_name_networks_and_reach_adam(name):
    method = build(name)
    optimizers = Optimizers(method, Optimization(lr=1.0), Runtime("fp32"))
    optimizers.set_rate(1.0)
    for network, pace in ({"encoder": Pace()} | method.paces()).items():
        (group,) = optimizers.of_network[network][0].param_groups
        assert (group["lr"], group["betas"][0]) == (pace.rate, pace.momentum)
