"""The baseline method, which uses every default of `Method`."""

from engine.methods.base import Method


class SourceOnly(Method):
    """Cross-entropy on rotated and scaled scans, with no measure against weather."""
