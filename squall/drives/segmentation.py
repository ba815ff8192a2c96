"""Describing standalone scans and drives, and building the spec that writes their labels."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from db.home import Home
from db.repositories.models import get_default_model_name, get_model
from engine.common.errors import SquallError, get_choice
from engine.common.text import format_count
from engine.drives.drive import DriveRef, open_drive
from engine.drives.recording import AmbiguousTopicError
from engine.export.writers import OUTPUT_FORMATS
from engine.networks.compute import Compute
from engine.scans.formats import get_suffix, validate_scan_file
from engine.scans.read_options import ReadOptions
from workers.files import OutputWriter
from workers.jobs.segment import SegmentSpec
from workers.jobs.segment.label_manifest import LabelManifest

DEFAULT_OUTPUT_FORMAT = "label"


class _Destination(NamedTuple):
    directory: Path
    file_name: str | None  # None if each sweep gets its own file
    output_format: str


def describe_scans(path: Path, topic: str | None, read_options: ReadOptions) -> dict[str, Any]:
    """Return what `squall scan info --json` prints: how the first scan is read, and a drive's topics and sweeps.

    If a recording has several topics and `topic` is None, return only the topics. Raise SquallError on invalid input.
    """
    try:
        drive = open_drive(DriveRef.from_path(path, topic), read_options)
    except AmbiguousTopicError as error:
        return {"topics": list(error.topics), "topic": None, "sweeps": None, "notes": [str(error)]}
    first_scan = drive.read_first_scan()
    drive_fields: dict[str, Any] = {}
    drive_notes = []
    if drive.topic or path.is_dir():
        duration_seconds = drive.get_elapsed_seconds(drive.sweeps[-1])
        drive_fields = {
            "topics": list(drive.topic_sweep_counts),
            "topic": drive.topic,
            "sweeps": len(drive.sweeps),
            "seconds": duration_seconds,
        }
        contents = format_count(len(drive.sweeps), "sweep")
        if drive.topic:
            contents += f" over {duration_seconds:,.1f} s on {drive.topic}"
            if len(drive.files) > 1:
                contents += f", in {len(drive.files)} files"
        drive_notes = [*drive.warnings, f"It has {contents}. The first one:"]
    return drive_fields | {
        "points": len(first_scan.valid_mask),
        "usable_points": len(first_scan.scan),
        "intensity_scale": first_scan.intensity_scale,
        "sensor_height": first_scan.sensor_height,
        "street": not first_scan.warnings,
        "low": first_scan.scan.xyz.min(0).tolist(),
        "high": first_scan.scan.xyz.max(0).tolist(),
        "notes": drive_notes + first_scan.notes + first_scan.warnings,
    }


def build_segment_spec(
    home: Home,
    model: str | None,
    input_paths: list[Path],
    output: Path | None,
    output_format: str | None,
    topic: str | None,
    read_options: ReadOptions,
    compute: Compute,
) -> SegmentSpec:
    """Return the spec that labels `input_paths`, each a scan file, a directory of scans or a recording.

    `output` is a file or a directory, by default the working directory. Raise SquallError if an input is invalid, or
    if an output would replace an input, ground truth or a file that `output` does not name.
    """
    drive_refs = tuple(DriveRef.from_path(path, topic) for path in input_paths)
    drives = [open_drive(drive_ref, read_options) for drive_ref in drive_refs]
    sweeps = [sweep for drive in drives for sweep in drive.sweeps]
    if len(sweeps) == 1 and not drives[0].topic:  # with several scans, an invalid one must not stop the others
        validate_scan_file(sweeps[0].name, drives[0].files[0].stat().st_size)
    is_single_scan = len(sweeps) == 1 and not input_paths[0].is_dir()
    directory, file_name, suffix = _resolve_destination(output, output_format, is_single_scan)
    if is_single_scan and output is None:
        file_name = f"{sweeps[0].stem}.{suffix}"
    stored_model = get_model(home, model or get_default_model_name(home)).require_runnable()
    spec = SegmentSpec(
        model=stored_model.name,
        drives=drive_refs,
        folder=str(directory.absolute()),
        file=file_name,
        suffix=suffix,
        reading=read_options,
        compute=compute,
    )
    output_paths = [directory / spec.get_output_path(sweep).name for sweep in sweeps]
    OutputWriter(home).validate_paths(output_paths)
    input_files = {path.resolve() for drive in drives for path in drive.files}
    _validate_no_data_loss(output_paths, input_files, may_replace=bool(output))
    if file_name is None:
        manifest = LabelManifest(spec, stored_model, drives)
        manifest.validate_origin()
        if any(drive.topic for drive in drives) or any(path.is_dir() for path in input_paths):
            _validate_no_stale_labels(manifest, {path.name for path in output_paths})
    return spec


def _resolve_destination(output: Path | None, output_format: str | None, is_single_scan: bool) -> _Destination:
    get_choice("output format", output_format or DEFAULT_OUTPUT_FORMAT, dict.fromkeys(OUTPUT_FORMATS))
    suffix = get_suffix(output.name) if output and not output.is_dir() else ""
    if output and suffix and is_single_scan:
        if suffix not in OUTPUT_FORMATS or (output_format or suffix) != suffix:
            expected_suffixes = output_format or ", .".join(OUTPUT_FORMATS)
            raise SquallError(f"Cannot write {output}. --output must end in .{expected_suffixes}, or be a directory.")
        return _Destination(output.parent, output.name, suffix)
    if suffix in OUTPUT_FORMATS:
        raise SquallError(
            f"With several scans, --output must be a directory and not a .{suffix} file. Use --format {suffix}."
        )
    return _Destination(output or Path(), None, output_format or DEFAULT_OUTPUT_FORMAT)


def _validate_no_data_loss(output_paths: list[Path], input_files: set[Path], may_replace: bool) -> None:
    """Raise SquallError if two outputs have the same path, or an output would replace a file that must be kept."""
    ((most_common_path, occurrence_count),) = Counter(output_paths).most_common(1)
    if occurrence_count > 1:
        raise SquallError(
            f"{occurrence_count} scans would all be written to {most_common_path}. Segment them one at a time."
        )
    for path in filter(Path.exists, output_paths):
        if path.resolve() in input_files:
            raise SquallError(f"Output path {path} is also an input. Pass a different --output.")
        if "labels" in (path.resolve().parent.name, path.absolute().parent.name):
            raise SquallError(f"{path} looks like ground truth, so it is not replaced. Pass a different --output.")
        if not may_replace:
            raise SquallError(f"{path} exists. To replace it, name it or its directory with -o.")


def _validate_no_stale_labels(manifest: LabelManifest, output_names: set[str]) -> None:
    """Raise SquallError if the output directory has a label file of this format that is not in `output_names`."""
    for path in manifest.list_label_files():
        if path.name not in output_names:
            raise SquallError(
                f"{path} belongs to none of these scans, and would be mixed with their labels. "
                "Pass a different --output."
            )
