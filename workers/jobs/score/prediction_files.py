"""Matching a user's prediction files to a target's frames, and validating them."""

import io
from pathlib import Path

from db.home import Home
from engine.common.errors import SquallError
from engine.datasets.base import Frame
from engine.export.weathered_copies import CLEAR_DIRECTORY, NOTE_FILE_NAME, get_condition_directory
from engine.scoring import submission
from engine.scoring.prediction_ids import validate_file_sizes, validate_numbering
from engine.scoring.submission import PredictionFile
from engine.weather import EFFECTS
from engine.weather.condition import ALL, Condition
from workers.files import read_input
from workers.job_definition import InputFile
from workers.jobs.score import ScoreSpec

_NUMBERING_SAMPLE_SIZE = 3  # the maximum number of scans on which the label numbering is tested


def match_prediction_files(home: Home, spec: ScoreSpec, frames: list[Frame]) -> dict[Condition, list[PredictionFile]]:
    """Return one file for each frame, by condition. ALL has the predictions for the unchanged scans.

    Raises SquallError if a file is missing, or if the directory layout does not match `spec.weather`.
    """
    files = _list_files(home, spec.file)
    input_name = spec.file.name
    if not spec.weather:
        _validate_not_weathered(files, spec.file)
        return {ALL: submission.match_files(frames, files, input_name)}
    files_by_condition = {}
    for condition in (ALL, *spec.weather):
        directory = get_condition_directory(condition)
        condition_files = submission.filter_files_by_directory(files, directory)
        if not condition_files:
            raise SquallError(
                f"{input_name} has no predictions in a directory named {directory}. With --weather it needs one for "
                f"each directory that `squall weather` wrote, including {CLEAR_DIRECTORY}, with files such as "
                f"{directory}/{submission.get_submission_path(frames[0].name)}."
            )
        files_by_condition[condition] = submission.match_files(frames, condition_files, f"{input_name}/{directory}")
    return files_by_condition


def validate_prediction_files(files: list[PredictionFile], frames: list[Frame], spec: ScoreSpec) -> None:
    """Raise SquallError if `files` have the wrong sizes or label numbering, or are the ground truth itself."""
    validate_file_sizes(files, [frame.count_points() for frame in frames])
    # Files that equal the ground truth are accepted as a perfect model's only in a directory named `predictions`.
    directory = files[0].path.parent
    if directory.name != "predictions" and all(map(_is_ground_truth, files, frames, strict=True)):
        raise SquallError(f"{directory} holds the ground truth of {spec.target} itself, and not predictions.")
    sample = slice(None, None, len(frames) // _NUMBERING_SAMPLE_SIZE + 1)
    truths = [frame.read_ground_truth()[1] for frame in frames[sample]]
    validate_numbering(files[sample], truths, spec.ids, spec.target)


def _list_files(home: Home, input_file: InputFile) -> list[PredictionFile]:
    if not input_file.uploaded and Path(input_file.location).is_dir():
        return submission.list_directory_predictions(Path(input_file.location))
    # The zip is read into memory, since forked processes would share the offset of an open file.
    return submission.list_zip_predictions(io.BytesIO(read_input(home, input_file)), input_file.name)


def _is_ground_truth(file: PredictionFile, frame: Frame) -> bool:
    truth = frame.read_raw().raw_labels
    return file.read() == truth.astype("u1" if file.size == len(truth) else "<u4").tobytes()


def _validate_not_weathered(files: list[PredictionFile], input_file: InputFile) -> None:
    """Raise SquallError if the input is an output directory of `squall weather`, or is inside one."""
    directories = {name for file in files for name in file.path.parts[-5:-1]}
    has_weather_layout = CLEAR_DIRECTORY in directories and any(map(_is_condition_directory, directories))
    if root := input_file.name if has_weather_layout else _find_weathered_copy_root(input_file):
        raise SquallError(
            f"{root} has the directory layout of `squall weather`. Pass that whole directory, with the same --weather."
        )


def _is_condition_directory(name: str) -> bool:
    return name.rpartition("-")[0] in EFFECTS


def _find_weathered_copy_root(input_file: InputFile) -> Path | None:
    if input_file.uploaded:
        return None
    input_path = Path(input_file.location)
    for path in (input_path, *input_path.parents):
        if _is_condition_directory(path.name) and path.with_name(NOTE_FILE_NAME).is_file():
            return path.parent
    return None
