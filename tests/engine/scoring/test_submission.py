import io
import zipfile
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

from engine.common.errors import SquallError
from engine.scoring.submission import PredictionFile, list_zip_predictions, match_files, write_submission

FRAMES = [SimpleNamespace(name=f"08/{index:06d}") for index in range(2)]


def match_paths(frame_numbers_by_directory):
    """Return the paths that `match_files` selects for FRAMES from .label files with these numbers."""
    files = [
        PredictionFile(PurePosixPath(f"{directory}{number:06d}.label"), 4, bytes)
        for directory, frame_numbers in frame_numbers_by_directory.items()
        for number in frame_numbers
    ]
    return [str(file.path) for file in match_files(FRAMES, files, "run")]


@pytest.fixture
def submission():
    buffer = io.BytesIO()
    write_submission(buffer, [("11/000000", b"abcd"), ("11/000001", b""), ("12/000000", b"")])
    return buffer


@pytest.mark.parametrize(
    "directory", ["sequences/08/predictions/", "a/b/08/predictions/", "08/", "out/", "", "08/labels/"]
)
def test_match_files_accepts_common_layouts(directory):
    assert match_paths({directory: [1, 0]}) == [f"{directory}000000.label", f"{directory}000001.label"]


@pytest.mark.parametrize(
    ("frame_numbers_by_directory", "expected_message"),
    [
        ({"08/predictions/": [0], "08/labels/": [0, 1]}, "lacks 1 of 2.*000001.label"),
        ({"sequences/09/predictions/": [0, 1]}, "holds no prediction"),
        ({"a/08/predictions/": [0, 1], "b/08/predictions/": [0, 1]}, "for the same scan"),
    ],
)
def test_match_files_rejects_missing_or_ambiguous_predictions(frame_numbers_by_directory, expected_message):
    with pytest.raises(SquallError, match=expected_message):
        match_paths(frame_numbers_by_directory)


def test_write_submission_adds_entry_for_each_directory(submission):
    assert [name for name in zipfile.ZipFile(submission).namelist() if name.endswith("/")] == [
        "sequences/",
        "sequences/11/",
        "sequences/11/predictions/",
        "sequences/12/",
        "sequences/12/predictions/",
    ]


def test_list_zip_predictions_reads_written_submission(submission):
    assert list_zip_predictions(submission, "a.zip")[0].read() == b"abcd"


def test_list_zip_predictions_rejects_truncated_zip(submission):
    with pytest.raises(SquallError, match=r"a\.zip is damaged"):
        list_zip_predictions(io.BytesIO(submission.getvalue()[:-30]), "a.zip")
