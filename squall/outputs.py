"""Writing a single output file. Both functions raise SquallError for a path that a registered dataset reads."""

from pathlib import Path

from db.home import Home
from workers.files import OutputWriter


def validate_output_path(home: Home, path: Path) -> None:
    """Check `path` before a long computation."""
    OutputWriter(home).validate_paths([path])


def write_output(home: Home, path: Path, data: bytes) -> None:
    """Replace `path` with `data` atomically."""
    OutputWriter(home).write_bytes(path, data)
