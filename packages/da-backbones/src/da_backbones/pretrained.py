"""Published weights, and backbones from timm, which is slow to import and so is imported late."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from da_backbones.errors import ModelError
from da_backbones.preprocessing import Preprocessing

# DINOv2 is published for 518 pixels, which costs seven times as much as 224.
_DINOV2_SIZE = 224


@dataclass(frozen=True)
class Weights:
    """Where a backbone's published weights are: on the Hub or, if given, in a local `folder`."""

    repo_id: str | None
    files: tuple[str, ...]
    """The tensors come first."""
    licence: str | None = None
    megabytes: int | None = None
    folder: Path | None = None

    def path(self, file: str) -> Path:
        """One of `files`. The Hub is asked only for what is not on this machine."""
        if self.folder:
            if not (self.folder / file).is_file():
                raise ModelError(f"{self.folder} has no {file}. {self.how_to_fetch()}")
            return self.folder / file
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        from da_backbones import hub

        assert self.repo_id
        if isinstance(cached := try_to_load_from_cache(self.repo_id, file), str):
            return Path(cached)
        try:
            return Path(hf_hub_download(self.repo_id, file, etag_timeout=hub.ANSWER_SECONDS))
        except Exception as error:  # The HTTP client's errors share no base class with the Hub's.
            raise ModelError(
                f"cannot download {self.repo_id}: {hub.explain(error)}. {self.how_to_fetch()}"
            ) from error

    def tensors(self, prefix: str = "", but: str | None = None) -> dict[str, Tensor]:
        """Those whose names start with `prefix`, without it."""
        with self.opened() as file:
            names = (name for name in file.keys() if name.startswith(prefix) and name != but)  # noqa: SIM118
            return {name.removeprefix(prefix): file.get_tensor(name) for name in names}

    @contextmanager
    def opened(self) -> Iterator[Any]:
        path = self.path(self.files[0])
        try:
            with safe_open(path, "pt") as file:
                yield file
        except SafetensorError as error:
            raise ModelError(f"{path} is truncated or damaged: {error}") from error

    def how_to_fetch(self) -> str:
        size = f" ({self.megabytes:,} MB)" if self.megabytes else ""
        return (
            f"Where there is a network, run `hf download {self.repo_id} {' '.join(self.files)} "
            f"--local-dir backbone`{size}; copy that folder here, and add `--backbone ./backbone`"
        )


def timm_preprocessing(name: str) -> Preprocessing:
    """The size and statistics of the named weights, on the whole picture."""
    config = _published_config(name)
    return Preprocessing(
        size=_DINOV2_SIZE if "dinov2" in name else config.input_size[-1],
        channels=config.input_size[0],
        interpolation=config.interpolation,
        mean=tuple(config.mean),
        std=tuple(config.std),
    )


def timm_weights(name: str) -> Weights:
    config = _published_config(name)
    return Weights(config.hf_hub_id or None, ("model.safetensors", "config.json"), config.license)


def timm_backbone(name: str, pixels: Preprocessing, weights: Weights | None) -> nn.Module:
    """The named model without its classifier."""
    import timm

    config = _published_config(name)
    options: dict[str, Any] = {"img_size": pixels.size} if config.fixed_input_size else {}
    # A few sets of weights lie elsewhere, or in another layout, and timm fetches those itself.
    if weights and (weights.folder or (weights.repo_id and not config.hf_hub_filename)):
        options["pretrained_cfg_overlay"] = {"state_dict": weights.tensors(), "custom_load": False}
    try:
        return timm.create_model(_bare(name), pretrained=bool(weights), num_classes=0, **options)
    except Exception as error:  # The HTTP client's errors share no base class with the Hub's.
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"cannot get the backbone {name}: {reason}") from error


def last_blocks(backbone: nn.Module, count: int) -> list[nn.Parameter]:
    """The parameters of the last `count` blocks of `backbone`, and all that follow them."""
    head: list[nn.Parameter] = []
    if hasattr(backbone, "group_matcher"):
        from timm.models import group_parameters

        matcher: Any = backbone.group_matcher
        # What timm counts as no block, it puts last. A name of no layer makes sure of that group.
        named = [*backbone.named_parameters(), ("", None)]
        padded: Any = SimpleNamespace(named_parameters=lambda: named)
        *groups, rest = group_parameters(padded, matcher(coarse=False), True).values()
        head = [parameter for parameter in rest if parameter is not None]
    else:
        groups = [list(child.parameters()) for child in backbone.children()]
    # A norm or a scale alone is no block either.
    starts = [at for at, group in enumerate(groups) if any(p.dim() > 1 for p in group)]
    if len(starts) < count:
        return list(backbone.parameters())
    return [parameter for group in groups[starts[-count] :] for parameter in group] + head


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
        raise ModelError(f"unknown backbone {name!r}: no network or folder has that name.{hint}")
    return config
