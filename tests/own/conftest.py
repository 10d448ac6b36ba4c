import json

import pytest
import timm
import torch
from PIL import Image
from torch.nn.functional import cross_entropy

from drawing import CLASSES, draw_folder

ORDER = CLASSES[::-1]
"""Of the user's model's outputs. It is not the order of the folders."""


def _briefly_trained(logits_of, parameters, transform, folder):
    files = sorted(folder.glob("*/*"))
    images = torch.stack([transform(Image.open(file).convert("RGB")) for file in files])
    labels = torch.tensor([ORDER.index(file.parent.name) for file in files])
    optimizer = torch.optim.Adam(parameters, 3e-3)
    for _ in range(30):
        optimizer.zero_grad()
        cross_entropy(logits_of(images), labels).backward()
        optimizer.step()


@pytest.fixture(scope="session")
def timm_model(shapes, tmp_path_factory):
    """A folder as timm itself saves one, with a classifier that knows the source."""
    torch.manual_seed(0)
    own = {"input_size": (3, 32, 32), "crop_pct": 0.9, "mean": (0.2, 0.3, 0.4), "std": (0.3,) * 3}
    model = timm.create_model("test_resnet", num_classes=3, pretrained_cfg_overlay=own)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    _briefly_trained(model, model.parameters(), transform, shapes / "source")
    folder = tmp_path_factory.mktemp("timm")
    timm.models.save_for_hf(model, folder, {"label_names": ORDER}, safe_serialization=True)
    assert json.loads((folder / "config.json").read_text())["label_names"] == list(ORDER)
    return folder


@pytest.fixture(scope="session")
def transformers_model(shapes, tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_type": "basic"}
    config = transformers.ResNetConfig(**sizes, id2label=dict(enumerate(ORDER)))
    model = transformers.ResNetForImageClassification(config)
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    _briefly_trained(
        lambda images: model(images).logits,
        model.parameters(),
        lambda image: processor(image, return_tensors="pt")["pixel_values"][0],
        shapes / "source",
    )
    folder = tmp_path_factory.mktemp("transformers")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(params=["timm", "transformers"])
def library(request):
    return request.param


@pytest.fixture
def own_model(library, request):
    return request.getfixturevalue(f"{library}_model")


@pytest.fixture(scope="session")
def oblongs(tmp_path_factory):
    """Class folders of JPEG files that are neither square nor of the model's size."""
    folder = draw_folder(tmp_path_factory.mktemp("oblongs"), 5, seed=5, size=150, suffix="jpg")
    for number, file in enumerate(folder.glob("*/*")):
        Image.open(file).convert("RGB").resize((150 + 7 * number, 171)).save(file)
    return folder
