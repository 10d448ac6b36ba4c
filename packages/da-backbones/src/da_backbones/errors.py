"""Errors whose messages are meant for the user."""


class ImageError(ValueError):
    """An image cannot be read."""


class ModelError(ValueError):
    """A model cannot be built or loaded."""
