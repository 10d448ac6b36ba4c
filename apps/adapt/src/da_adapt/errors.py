"""Errors whose messages are meant for the user."""


class UsageError(ValueError):
    """The request cannot be carried out as it was made."""
