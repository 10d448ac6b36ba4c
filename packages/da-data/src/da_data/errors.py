"""Errors whose messages are meant for the user."""


class DataError(ValueError):
    """Data cannot be found, read or used."""
