"""Backbones from timm. It is imported on first use, because small networks never need it."""

import difflib
from typing import Any

from torch import nn

from da_backbones.errors import ModelError
from da_backbones.preprocessing import Preprocessing

# DINOv2 is published for 518 pixels, which costs seven times as much as 224.
_DINOV2_SIZE = 224


def timm_preprocessing(name: str, size: int | None = None) -> Preprocessing:
    """The preprocessing that the named weights were published with."""
    config = _published_config(name)
    return Preprocessing(
        size=size or (_DINOV2_SIZE if "dinov2" in name else config.input_size[-1]),
        channels=config.input_size[0],
        crop=None if config.crop_mode == "squash" else config.crop_pct,
        interpolation=config.interpolation,
        mean=tuple(config.mean),
        std=tuple(config.std),
    )


def timm_backbone(name: str, size: int, pretrained: bool) -> nn.Module:
    """The named model without its classifier. Only `pretrained=True` downloads anything."""
    import timm

    options: dict[str, Any] = {"img_size": size} if _published_config(name).fixed_input_size else {}
    try:
        return timm.create_model(_bare(name), pretrained=pretrained, num_classes=0, **options)
    except Exception as error:  # The HTTP client's errors share no base class with the Hub's.
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"cannot get the backbone {name}: {reason}") from error


def last_blocks(backbone: nn.Module, count: int) -> list[nn.Parameter]:
    """The parameters of the last `count` blocks of `backbone`, and all that follow them."""
    if hasattr(backbone, "group_matcher"):
        from timm.models import group_parameters

        matcher: Any = backbone.group_matcher
        by_depth = group_parameters(backbone, matcher(coarse=False), return_values=True)
        groups = [list(by_depth[depth]) for depth in sorted(by_depth)]
    else:
        groups = [list(child.parameters()) for child in backbone.children()]
    groups = [group for group in groups if group] or [list(backbone.parameters())]
    return [parameter for group in groups[-count:] for parameter in group]


def _bare(name: str) -> str:
    return name.removeprefix("timm/")


def _published_config(name: str) -> Any:
    import timm

    # Looking the name up also refuses timm's `hf-hub:` and `local-dir:` forms, through which a
    # model's config.json could make us fetch or open something else.
    try:
        config = timm.models.get_pretrained_cfg(_bare(name))
    except RuntimeError as error:
        raise ModelError(f"unknown backbone {name!r}: {error}") from error
    if config is None:
        close = difflib.get_close_matches(name, timm.list_models(), n=3)
        hint = f" Did you mean {', '.join(close)}?" if close else ""
        raise ModelError(f"unknown backbone {name!r}: not a small network or a timm model.{hint}")
    return config
