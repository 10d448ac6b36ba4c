"""Shape checks. They never look at values, so they cost no read from the device."""

from torch import Tensor


def check_matrices(**matrices: Tensor) -> None:
    """Require non-empty [rows, width] tensors that all have one width."""
    for name, matrix in matrices.items():
        if matrix.ndim != 2 or matrix.numel() == 0:
            raise ValueError(f"{name} must be a non-empty matrix, got shape {list(matrix.shape)}")
    first, *others = matrices.values()
    if any(other.shape[1] != first.shape[1] for other in others):
        raise ValueError(f"widths must match, got {_describe(matrices)}")


def check_same_shape(**matrices: Tensor) -> None:
    """Require non-empty matrices that all have one shape."""
    check_matrices(**matrices)
    first, *others = matrices.values()
    if any(other.shape != first.shape for other in others):
        raise ValueError(f"shapes must match, got {_describe(matrices)}")


def check_same_rows(**tensors: Tensor) -> None:
    """Require tensors that all have one length."""
    first, *others = tensors.values()
    if any(other.shape[:1] != first.shape[:1] for other in others):
        raise ValueError(f"numbers of rows must match, got {_describe(tensors)}")


def check_per_row(matrix: Tensor, **vectors: Tensor | None) -> None:
    """Require each vector that is given to have one entry for each row of `matrix`."""
    for name, vector in vectors.items():
        if vector is not None and vector.shape != matrix.shape[:1]:
            raise ValueError(
                f"{name} must have shape [{matrix.shape[0]}], one entry a row, "
                f"got {list(vector.shape)}"
            )


def check_positive(**settings: float | None) -> None:
    """Require each setting that is given to be above zero."""
    for name, value in settings.items():
        if value is not None and value <= 0:
            raise ValueError(f"{name} must be positive, got {value}")


def _describe(tensors: dict[str, Tensor]) -> str:
    return " and ".join(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items())
