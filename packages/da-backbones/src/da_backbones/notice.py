"""What a user should know before a backbone's weights are fetched."""

import torch

from da_backbones.registry import Backbone


def download_notice(backbone: Backbone) -> str | None:
    """Their size and licence, unless they are on this machine."""
    from huggingface_hub import try_to_load_from_cache  # Slow to import.

    weights = backbone.weights
    if weights is None or weights.folder or weights.repo_id is None:
        return None
    if isinstance(try_to_load_from_cache(weights.repo_id, weights.files[0]), str):
        return None
    if (megabytes := weights.megabytes) is None:
        with torch.random.fork_rng(devices=[]):
            tensors = backbone.build(backbone.preprocessing, None).state_dict().values()
        megabytes = max(1, round(sum(tensor.nbytes for tensor in tensors) / 1e6))
    return (
        f"download: {weights.repo_id}, about {megabytes:,} MB, once; "
        f"licence: {weights.licence or 'see its page on the Hub'}"
    )
