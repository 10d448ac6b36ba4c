"""What each library itself says of images, with none of our code."""

import timm
import torch
from PIL import Image


@torch.no_grad()
def own_answers(library, folder, files):
    """For each file, its probability by class name."""
    if library == "transformers":
        import transformers

        found = transformers.pipeline("image-classification", str(folder))([*map(str, files)])
        return [{one["label"]: one["score"] for one in row} for row in found]
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    images = torch.stack([transform(Image.open(file).convert("RGB")) for file in files])
    names = model.pretrained_cfg["label_names"]
    return [dict(zip(names, row, strict=True)) for row in model(images).softmax(1).tolist()]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
