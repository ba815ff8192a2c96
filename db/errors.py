"""Typed errors of the storage layer. Higher layers add the hints for users."""

from engine.common.errors import SquallError


class DatasetNotFoundError(SquallError):
    """No registered or built-in dataset has the requested name."""


class ConstraintViolationError(ValueError):
    """Rows from outside this home violate a database constraint. The transaction was rolled back."""
