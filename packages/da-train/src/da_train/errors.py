"""Errors whose messages are meant for the user."""


class TrainingError(ValueError):
    """Training cannot start or go on."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, after a checkpoint was saved."""
