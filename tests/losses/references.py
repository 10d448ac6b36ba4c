"""The losses as slow loops over samples, written from their papers' equations."""

import math
from itertools import combinations

import torch


def mean(values):
    values = list(values)
    return sum(values) / len(values) if values else torch.zeros((), dtype=torch.float64)


def distance(a, b):
    return ((a - b) ** 2).sum()


def softmax(logits):
    powers = [torch.exp(logit - max(logits).detach()) for logit in logits]
    return torch.stack(powers) / sum(powers)


def entropy_of(p):
    return -(p * p.log()).sum()


def kl_of(p, q):
    return (p * (p / q).log()).sum()


def squared_distances(a, b):
    return torch.stack([torch.stack([distance(x, y) for y in b]) for x in a])


def gaussian_kernel(points, bandwidth=None):
    if bandwidth is None:
        bandwidth = mean(distance(a, b) for a, b in combinations(points.detach(), 2))
    distances = squared_distances(points, points)
    return sum(torch.exp(-distances / (2**j * bandwidth)) for j in range(-2, 3))


def embedding_gap(kernel, first, second):
    """The squared distance between two sets of rows' means, in a kernel's space."""

    def inner(rows, columns):
        return mean(kernel[i, j] for i in rows for j in columns)

    return inner(first, first) + inner(second, second) - 2 * inner(first, second)


def by_class(rows, labels, mask=None):
    members = {}
    for i, label in enumerate(labels.tolist()):
        if mask is None or mask[i]:
            members.setdefault(label, []).append(rows[i])
    return members


def class_level(
    source, source_labels, target, target_labels, _, kernel, target_mask=None, bandwidth=None
):
    points = torch.cat([source, target])
    gram = points @ points.T if kernel == "linear" else gaussian_kernel(points, bandwidth)
    s = by_class(range(len(source)), source_labels)
    t = by_class(range(len(source), len(points)), target_labels, target_mask)
    return mean(
        sum(embedding_gap(gram, a, b) for a, b in combinations([s[c], t[c], s[c] + t[c]], 2))
        for c in s.keys() & t.keys()
    )


def three_divergences(distributions):
    return sum((kl_of(p, q) + kl_of(q, p)) / 2 for p, q in combinations(distributions, 2))


def sample_level(source_scores, target_scores, combined_scores, mask):
    rows = zip(source_scores[mask], target_scores[mask], combined_scores[mask], strict=True)
    return mean(three_divergences([softmax(scores) for scores in row]) for row in rows)


def tpn(
    source,
    source_labels,
    target,
    num_classes,
    kernel="linear",
    threshold=0.6,
    temperature=1.0,
    alpha=1.0,
    beta=1.0,
    memory=None,
):
    def scores(x, members, classes):
        return softmax([-distance(x, mean(members[c])) / temperature for c in classes])

    def with_memory(members, domain):
        # A remembered prototype stands for that many samples at its place.
        for c in range(num_classes if memory else 0):
            for _ in range(int(memory[domain].counts[c])):
                members.setdefault(c, []).append(memory[domain].means[c].detach())
        return members

    s = with_memory(by_class(source, source_labels), 0)
    known = sorted(s)
    supervised = mean(
        -scores(x, s, known)[known.index(y)].log()
        for x, y in zip(source, source_labels.tolist(), strict=True)
    )
    guesses = [scores(x, s, known) for x in target]
    labels = torch.tensor([known[p.argmax()] for p in guesses])
    confident = torch.stack([p.max() > threshold for p in guesses])
    t = with_memory(by_class(target, labels, confident), 1)
    shared = sorted(s.keys() & t.keys())
    st = {c: s[c] + t[c] for c in shared}
    if kernel == "linear":
        general = mean(
            sum(distance(mean(a[c]), mean(b[c])) for a, b in combinations([s, t, st], 2))
            for c in shared
        )
    else:
        general = class_level(source, source_labels, target, labels, None, kernel, confident)
    task = mean(
        three_divergences([scores(x, members, shared) for members in (s, t, st)])
        for x in [*source, *target[confident]]
        if shared
    )
    return supervised, general, task, supervised + alpha * general + beta * task


def partner_distances(anchors, anchor_labels, candidates, candidate_labels):
    for anchor, label in zip(anchors, anchor_labels, strict=True):
        same = [distance(anchor, x) for x in candidates[candidate_labels == label]]
        others = [distance(anchor, x) for x in candidates[candidate_labels != label]]
        yield same, others


def dsne(*batch, margin=1.0):
    return mean(
        (max(same) - min(others) + margin).clamp_min(0)
        for same, others in partner_distances(*batch)
        if same and others
    )


def dsne_likelihood(*batch):
    return mean(
        torch.log(sum(torch.exp(-d) for d in others) / sum(torch.exp(-d) for d in same))
        for same, others in partner_distances(*batch)
        if same and others
    )


def ccsa(*batch, margin=1.0):
    rows = list(partner_distances(*batch))
    pull = mean(d / 2 for same, _ in rows for d in same)
    push = mean((margin - d.sqrt()).clamp_min(0) ** 2 / 2 for _, others in rows for d in others)
    return pull + push


def consistency(student, teacher, mask):
    rows = zip(student, teacher.detach(), mask, strict=True)
    return mean(keep * mean((softmax(s) - softmax(t)) ** 2) for s, t, keep in rows)


def kl(student, teacher):
    rows = zip(student, teacher.detach(), strict=True)
    return mean(kl_of(softmax(t), softmax(s)) for s, t in rows)


def pseudo_label(student, labels, mask):
    rows = zip(student, labels, mask, strict=True)
    return mean(-softmax(logits)[label].log() * keep for logits, label, keep in rows)


def entropy(logits):
    return mean(entropy_of(softmax(row)) for row in logits)


def joint_mmd(source_layers, target_layers, bandwidth=None):
    layers = [torch.cat(pair) for pair in zip(source_layers, target_layers, strict=True)]
    kernel = math.prod(gaussian_kernel(layer, bandwidth) for layer in layers)
    sources = len(source_layers[0])
    return embedding_gap(kernel, range(sources), range(sources, len(kernel)))


def mmd(source, target, bandwidth=None):
    return joint_mmd([source], [target], bandwidth)


def tensor_mmd(source_layers, target_layers, bandwidth=None):
    def fused(layers):
        return torch.stack([torch.outer(a, b).flatten() for a, b in zip(*layers, strict=True)])

    return mmd(fused(source_layers), fused(target_layers), bandwidth)


def coral(source, target):
    return distance(torch.cov(source.T), torch.cov(target.T)) / (4 * source.shape[1] ** 2)


def domain(source, target, source_weights=None, target_weights=None):
    def average(values, weights):
        return mean(values) if weights is None else values @ weights.detach() / weights.sum().item()

    as_source = average(source.sigmoid().log(), source_weights)
    return -(as_source + average((1 - target.sigmoid()).log(), target_weights)) / 2


def domain_confusion(logits):
    return mean(-0.5 * p.log() - 0.5 * (1 - p).log() for p in logits.sigmoid())


def fooling(logits):
    return mean(-p.log() for p in logits.sigmoid())


def least_squares(scores, goal):
    return mean((score - goal) ** 2 for score in scores)


def disagreement(first, second):
    return mean(mean(abs(softmax(a) - softmax(b))) for a, b in zip(first, second, strict=True))


def class_balance(logits):
    usage = mean(softmax(row) for row in logits)
    even = 1 / len(usage)
    return -sum(even * (p + 1e-6).log() + (1 - even) * (1 - p + 1e-6).log() for p in usage)


def class_confusion(logits, temperature=2.5):
    p = torch.stack([softmax(row / temperature) for row in logits])
    weights = torch.stack([1 + torch.exp(-entropy_of(row)) for row in p.detach()])
    confusion = p.T @ torch.diag(len(p) * weights / weights.sum()) @ p
    return mean((row.sum() - row[j]) / row.sum() for j, row in enumerate(confusion))


def group_cost(logits, first, second, same_class, group, with_itself=True):
    return mean(
        -softmax(logits[i, j])[group].log()
        for i, a in enumerate(first)
        for j, b in enumerate(second)
        if (a == b) == same_class and (with_itself or i != j)
    )


def pair_group(within, across, source_labels, target_labels):
    return mean(
        [
            group_cost(within, source_labels, source_labels, True, 0, with_itself=False),
            group_cost(across, source_labels, target_labels, True, 1),
            group_cost(within, source_labels, source_labels, False, 2),
            group_cost(across, source_labels, target_labels, False, 3),
        ]
    )


def pair_confusion(*batch):
    return group_cost(*batch, True, 0) + group_cost(*batch, False, 2)
