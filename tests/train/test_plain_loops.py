"""The methods with several updates a step, against plain PyTorch loops."""

import copy
from itertools import product

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from torch.testing import assert_close

from da_train import Context
from train.tiny_task import BATCH, CLASSES, RATE, STEPS, batch_at, build, train


def sgd(*networks, rate=1.0, momentum=0.9):
    parameters = [p for network in networks for p in network.parameters()]
    return torch.optim.SGD(parameters, lr=RATE * rate, momentum=momentum)


def descend(loss, *optimizers):
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()


def bce(logits, label):
    return binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))


def labelled(step, other="target"):
    batch = batch_at(step)
    return batch["source"], batch["source_labels"], batch[other]


def mcd(method, noise):
    encoder, heads = method.encoder, method.heads
    of_encoder, of_heads = sgd(encoder), sgd(heads)

    def source_loss(source, labels):
        return sum(cross_entropy(head(encoder(source)), labels) for head in heads)

    def discrepancy(target):
        first, second = (head(encoder(target)).softmax(1) for head in heads)
        return (first - second).abs().mean()

    for step in range(STEPS):
        source, labels, target = labelled(step)
        descend(source_loss(source, labels), of_encoder, of_heads)
        if step >= 1:
            descend(source_loss(source, labels) - discrepancy(target), of_heads)
            for _ in range(4):
                descend(discrepancy(target), of_encoder)


def adda(method, noise):
    encoder, head, discriminator = method.encoder, method.head, method.discriminator
    of_encoder, of_head, of_discriminator = (
        sgd(encoder, momentum=0.5),
        sgd(head),
        sgd(discriminator, momentum=0.5),
    )
    for step in range(3):
        source, labels, _ = labelled(step)
        descend(cross_entropy(head(encoder(source)), labels), of_encoder, of_head)
    frozen = method.source_model
    frozen.encoder, frozen.head = copy.deepcopy(encoder), copy.deepcopy(head)
    for optimizer in (of_encoder, of_discriminator):
        optimizer.param_groups[0]["lr"] *= 0.6
    for step in range(3, STEPS):
        source, target = (batch_at(step)[view] for view in ("source_plain", "target"))
        real, fake = discriminator(frozen.encoder(source)), discriminator(encoder(target))
        descend((bce(real, 1) + bce(fake, 0)) / 2, of_discriminator)
        descend(bce(discriminator(encoder(target)), 1), of_encoder)


def fada(method, noise):
    encoder, head, discriminator = method.encoder, method.head, method.discriminator
    of_classifier, of_discriminator = sgd(encoder, head), sgd(discriminator, momentum=0.5)

    def group_loss(batch, view, same_class, called):
        labels = batch["source_labels" if view == "source" else "shot_labels"]
        logits = discriminator(encoder(batch["source"]), encoder(batch[view]))
        pairs = [
            logits[i, j]
            for i, j in product(range(BATCH), repeat=2)
            if (batch["source_labels"][i] == labels[j]) == same_class and (view, i) != ("source", j)
        ]
        return cross_entropy(torch.stack(pairs), torch.full((len(pairs),), called))

    groups = [("source", True), ("shots", True), ("source", False), ("shots", False)]
    for step in range(STEPS):
        batch = batch_at(step)
        if step >= 1:
            losses = [group_loss(batch, *group, called) for called, group in enumerate(groups)]
            descend(sum(losses) / 4, of_discriminator)
        loss = cross_entropy(head(encoder(batch["source"])), batch["source_labels"])
        if step >= 2:
            loss += cross_entropy(head(encoder(batch["shots"])), batch["shot_labels"])
            loss += 0.2 * (group_loss(batch, *groups[1], 0) + group_loss(batch, *groups[3], 2))
        if step != 1:
            descend(loss, of_classifier)


def g2a(method, noise):
    encoder, head = method.encoder, method.head
    generator, discriminator = method.generator, method.discriminator
    of_classifier = sgd(encoder, head)
    of_generator, of_discriminator = (
        sgd(network, rate=0.5, momentum=0.5) for network in (generator, discriminator)
    )

    def judged(images, noise, labels):
        code = torch.cat([encoder(images), noise, torch.eye(CLASSES + 1)[labels]], 1)
        return discriminator(generator(code))

    for step in range(STEPS):
        source, labels, target = labelled(step)
        of_source = source, next(noise), labels
        of_target = target, next(noise), [CLASSES] * BATCH
        real = discriminator(source)
        loss = bce(real[:, 0], 1) + cross_entropy(real[:, 1:], labels)
        loss += bce(judged(*of_source)[:, 0], 0) + bce(judged(*of_target)[:, 0], 0)
        descend(loss, of_discriminator)
        drawn = judged(*of_source)
        descend(bce(drawn[:, 0], 1) + cross_entropy(drawn[:, 1:], labels), of_generator)
        loss = cross_entropy(head(encoder(source)), labels)
        loss += cross_entropy(judged(*of_source)[:, 1:], labels)
        descend(loss + 0.06 * bce(judged(*of_target)[:, 0], 1), of_classifier)


def sbada_gan(method, noise):
    to_source, to_target = method.to_source, method.to_target
    source_critic, target_critic = method.source_critic, method.target_critic
    in_source, in_target = (
        method.source_classifier,
        torch.nn.Sequential(method.encoder, method.head),
    )
    of_classifiers = sgd(in_source, in_target)
    of_translators = sgd(to_source, to_target, rate=0.5, momentum=0.5)
    of_critics = sgd(source_critic, target_critic, rate=0.5, momentum=0.5)

    def critics(sources, targets, goal):
        goals = torch.full((BATCH, 1), goal)
        return mse_loss(source_critic(sources), goals) + mse_loss(target_critic(targets), goals)

    for step in range(STEPS):
        source, labels, target = labelled(step)
        as_target, as_source = to_target(source, next(noise)), to_source(target, next(noise))
        fakes = as_source.detach(), as_target.detach()
        descend(critics(source, target, 1.0) + critics(*fakes, 0.0), of_critics)
        loss = cross_entropy(in_source(source), labels) + cross_entropy(
            in_target(as_target), labels
        )
        loss += 0.1 * critics(as_source, as_target, 1.0)
        loss += 0.1 * cross_entropy(in_source(to_source(as_target, next(noise))), labels)
        if step >= 3:
            by_source, by_target = in_source(as_source), in_target(target)
            guess = (by_source.softmax(1) + by_target.softmax(1)).argmax(1)
            loss += 0.1 * cross_entropy(by_source, guess) + cross_entropy(by_target, guess)
        descend(loss, of_classifiers, of_translators)


@pytest.mark.parametrize("plain_loop", [mcd, adda, fada, g2a, sbada_gan])
def test_a_few_steps_equal_a_plain_loop(plain_loop, monkeypatch):
    name = plain_loop.__name__.replace("_", "-")
    draws, draw = [], Context.noise

    def recorded(ctx, *shape):
        draws.append(draw(ctx, *shape))
        return draws[-1]

    monkeypatch.setattr(Context, "noise", recorded)
    trained, plain = train(build(name)), build(name)
    plain_loop(plain, (noise.cpu() for noise in draws))
    assert_close(trained.state_dict(), plain.state_dict(), rtol=0, atol=1e-6, check_device=False)
