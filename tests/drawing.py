"""Small, learnable image domains for tests."""

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("bar", "cross", "ring")


def draw(shape, random, shifted=False, size=28):
    """A light shape on black or, `shifted`, a thicker and dimmer one on grey."""
    paper, ink, width = (70, 200, size // 7) if shifted else (0, 255, size // 14)
    image = Image.new("L", (size, size), paper)
    pen = ImageDraw.Draw(image)
    x, y = size * (0.5 + random.uniform(-0.08, 0.08, 2))
    reach = size * random.uniform(0.25, 0.35)
    if shape == "ring":
        pen.ellipse((x - reach, y - reach, x + reach, y + reach), outline=ink, width=width)
    else:
        pen.line((x - reach, y, x + reach, y), ink, width)
    if shape == "cross":
        pen.line((x, y - reach, x, y + reach), ink, width)
    noisy = np.asarray(image) + random.normal(0, 6, (size, size))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def draw_folder(folder, count, seed, shifted=False, size=28, classes=CLASSES, suffix="png"):
    """`count` images a class. Classes of any name take the three shapes in turn."""
    random = np.random.default_rng(seed)
    for index, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            image = draw(CLASSES[index % len(CLASSES)], random, shifted, size)
            image.save(folder / name / f"{number}.{suffix}")
    return folder


def draw_domains(root, size=28):
    draw_folder(root / "source", 20, seed=0, size=size)
    for seed, (name, count) in enumerate({"target": 15, "shots": 2, "test": 9}.items(), 1):
        draw_folder(root / name, count, seed, shifted=True, size=size)
    return root
