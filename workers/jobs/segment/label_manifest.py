"""The record of which model and scans the label files of an output directory come from."""

import os
from pathlib import Path

from pydantic import ValidationError

from engine.common.errors import SquallError
from engine.common.frozen import FrozenModel
from engine.common.text import format_truncated_list
from engine.drives.drive import Drive
from engine.models.model import Model
from workers.files import OutputWriter
from workers.jobs.segment import SegmentSpec


class MixedLabelsError(SquallError):
    """The output directory holds labels of another origin, so no scan can be written to it."""


class LabelOrigin(FrozenModel):
    """The content of a manifest."""

    model: str
    model_artifact: str  # tells apart two models that had the same name
    sources: tuple[str, ...]  # the directories of the scans, and each recording as PATH:TOPIC


class LabelManifest:
    """Keeps the files of one format in one output directory to a single `LabelOrigin`."""

    def __init__(self, spec: SegmentSpec, model: Model, drives: list[Drive]) -> None:
        self._directory = Path(spec.folder)
        self._suffix = spec.suffix
        self._path = self._directory / f".squall-{spec.suffix}-origin.json"
        sources = {
            f"{os.path.realpath(path)}:{drive.topic}" if drive.topic else os.path.realpath(path.parent)
            for drive in drives
            for path in (drive.files[:1] if drive.topic else drive.files)
        }
        self._origin = LabelOrigin(
            model=model.name,
            model_artifact=model.checkpoint or model.probe or "",
            sources=tuple(sorted(source.encode(errors="backslashreplace").decode() for source in sources)),
        )

    def list_label_files(self) -> list[Path]:
        """Return the directory's files of this format."""
        return sorted(self._directory.glob(f"[!.]*.{self._suffix}"))

    def validate_origin(self) -> None:
        """Raise MixedLabelsError if the directory holds labels from another model or from other scans."""
        stored_origin = self._read_origin()
        if stored_origin and stored_origin != self._origin and self.list_label_files():
            raise MixedLabelsError(
                f"{self._directory} holds .{self._suffix} files of the model '{stored_origin.model}' for "
                f"{format_truncated_list(stored_origin.sources)}, which would be mixed with these. "
                "Pass a different --output, or delete those files."
            )

    def write_labels(self, writer: OutputWriter, path: Path, data: bytes) -> None:
        """Write one label file. The origin is validated each time, since another command may run concurrently."""
        with writer.lock:
            if self._read_origin() != self._origin:
                self.validate_origin()
                writer.write_bytes(self._path, self._origin.model_dump_json(indent=2).encode())
            writer.write_bytes(path, data)

    def _read_origin(self) -> LabelOrigin | None:
        try:
            return LabelOrigin.model_validate_json(self._path.read_bytes())
        except FileNotFoundError, NotADirectoryError:
            return None
        except ValidationError:
            raise SquallError(f"{self._path} is damaged. Delete it, or pass a different --output.") from None
