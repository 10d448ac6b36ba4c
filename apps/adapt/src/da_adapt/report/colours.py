"""A class has one colour throughout the report."""

_HUES_OF_FEW = (255, 55, 145, 22, 305, 200, 95, 350, 275, 170)
_LIGHTNESS_OF_FEW = (58, 74, 60, 57, 56, 76, 82, 76, 78, 48)
_GOLDEN_ANGLE = 137.5

SOURCE, TARGET, BASELINE, ADAPTED = (
    f"var(--{name})" for name in ("source", "target", "baseline", "accent")
)


def class_colour(index: int) -> str:
    if index < len(_HUES_OF_FEW):
        return f"oklch({_LIGHTNESS_OF_FEW[index]}% .15 {_HUES_OF_FEW[index]})"
    return f"oklch({50 + 14 * (index % 3)}% .12 {index * _GOLDEN_ANGLE % 360:.0f})"
