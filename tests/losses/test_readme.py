import re
from pathlib import Path

import torch

import da_losses

ROOT = Path(__file__).parents[2]


def test_the_readme_example_adapts():
    readme = (ROOT / "packages/da-losses/README.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", readme, re.DOTALL).group(1)
    torch.manual_seed(0)
    names = {}
    exec(example, names)

    encoder, labels = names["encoder"], names["labels"]
    classes = da_losses.prototypes(encoder(names["source"]), labels, 4)
    predicted = da_losses.prototype_scores(encoder(names["target"]), classes).argmax(1)
    assert (predicted == labels).float().mean() > 0.95


def test_the_api_page_names_every_export():
    page = (ROOT / "docs/losses.md").read_text(encoding="utf-8")
    assert [name for name in da_losses.__all__ if f"`{name}(" not in page] == []
