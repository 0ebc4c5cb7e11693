"""The one exception that bad input raises."""


class VoxsiftError(ValueError):
    """Something the caller gave cannot be used. The message is one line and names the cause."""
