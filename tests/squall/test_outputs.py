"""Output files never replace a dataset's inputs, and two commands never share one output."""

import shutil
from pathlib import Path

import pytest

import squall as api
from db.repositories.datasets import get_dataset
from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.networks.compute import Compute
from engine.scans.read_options import ReadOptions
from squall.datasets.registration import ClassesFile, add_dataset
from squall.drives.segmentation import build_segment_spec
from squall.models.exchange import build_predict_spec, export_model
from squall.outputs import validate_output_path, write_output
from tests.support.custom_datasets import write_nuscenes
from tests.support.model_files import write_model
from tests.support.scans import encode_scan, make_synthetic_scan, write_frame, write_kitti, write_stf
from workers.files import OutputWriter
from workers.processes.submit import run_foreground_job
from workers.queue.jobs import list_runs

DATASET_ERROR = "among the files of the dataset"


def write_scans(directory, *stems):
    directory.mkdir(parents=True, exist_ok=True)
    for seed, stem in enumerate(stems):
        (directory / f"{stem}.bin").write_bytes(encode_scan(make_synthetic_scan(seed)))
    return directory


def move_behind_link(path, destination):
    path.symlink_to(shutil.move(path, destination))


def add_described_dataset(home, root, label_pattern):
    description = f'ids_of = "semantickitti"\nlabels = "{label_pattern}"'
    add_dataset(home, "data", root, "folder", classes=ClassesFile("classes.toml", description.encode()))


def add_dataset_with_external_labels(home, directory):
    write_frame(directory, "a", make_synthetic_scan())
    (directory / "labels").rename(directory / "gt")
    add_described_dataset(home, directory / "velodyne", "../gt/{stem}.label")


def add_dataset_with_linked_drive(home, directory):
    write_frame(directory / "drive", "a", make_synthetic_scan())
    (directory / "root").mkdir()
    (directory / "root/drive").symlink_to(directory / "drive")
    add_described_dataset(home, directory / "root", "../labels/{stem}.label")


def add_linked_semantickitti_c(home, directory):
    for seed, condition in enumerate(("fog/light", "snow/light")):
        write_frame(directory / "root" / condition, "000000", make_synthetic_scan(seed))
    move_behind_link(directory / "root/fog/light/labels", directory / "gt")
    add_dataset(home, "data", directory / "root", "semantickitti-c")


def add_linked_nuscenes(home, directory):
    scans = [(encode_scan(make_synthetic_scan(), 5, 255), bytes([17]) * 3000)]
    root = write_nuscenes(directory / "root", scans, {"scene-0103": "Rain"})
    for name in ("samples", "lidarseg", "v1.0-mini/scene.json"):
        move_behind_link(root / name, directory / Path(name).name)
    add_dataset(home, "data", root, "nuscenes")


def add_semanticstf_with_csv_list(home, directory):
    root = write_stf(directory / "root")
    (root / "val/val.csv").symlink_to((root / "val/val.txt").rename(directory / "weather.csv"))
    add_dataset(home, "data", root, "semanticstf")


def create_segment_spec(home, scans, output, model=None):
    return build_segment_spec(home, model, scans, output, None, None, ReadOptions(), Compute())


def run_job(home, spec):
    return run_foreground_job(home, spec.model, spec, lambda job: None)


@pytest.mark.parametrize(
    "add_data",
    [
        add_dataset_with_external_labels,
        add_dataset_with_linked_drive,
        add_linked_semantickitti_c,
        add_linked_nuscenes,
        add_semanticstf_with_csv_list,
    ],
)
def test_writer_rejects_every_file_that_a_dataset_opens(home, tmp_path, monkeypatch, add_data):
    add_data(home, tmp_path / "data")
    dataset = get_dataset(home, "data")
    opened_paths = set()
    open_path = Path.open

    def record_open(path, *arguments, **options):
        opened_paths.add(path)
        return open_path(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", record_open)
        for frames in open_dataset(dataset.kind, dataset.path, None, dataset.description).values():
            for frame in frames:
                frame.read()
    assert len(opened_paths) >= 2
    writer = OutputWriter(home)
    for path in opened_paths | {path.resolve() for path in opened_paths}:
        with pytest.raises(SquallError, match=DATASET_ERROR):
            writer.write_bytes(path, b"")


def test_segment_rejects_ground_truth_directory_outside_dataset_root(home, tmp_path):
    add_dataset_with_external_labels(home, tmp_path)
    with pytest.raises(SquallError, match=DATASET_ERROR):
        create_segment_spec(home, [tmp_path / "velodyne"], tmp_path / "gt")


def test_writer_keeps_ground_truth_when_path_goes_through_missing_directory(home, tmp_path):
    add_dataset_with_external_labels(home, tmp_path)
    expected_labels = (tmp_path / "gt/a.label").read_bytes()
    with pytest.raises(SquallError, match="missing is not a directory"):
        write_output(home, tmp_path / "missing/../gt/a.label", b"predictions")
    assert (tmp_path / "gt/a.label").read_bytes() == expected_labels


def test_writer_rejects_missing_label_file_of_unlabelled_frame(home, tmp_path):
    add_dataset_with_external_labels(home, tmp_path)
    shutil.rmtree(tmp_path / "gt")
    with pytest.raises(SquallError, match=DATASET_ERROR):
        validate_output_path(home, tmp_path / "gt/a.label")


def test_writer_rejects_labels_when_dataset_no_longer_opens(home, tmp_path):
    add_dataset(home, "data", write_kitti(tmp_path / "root"), "semantickitti")
    shutil.copytree(tmp_path / "root/sequences", tmp_path / "root/backup")
    with pytest.raises(SquallError, match=DATASET_ERROR):
        validate_output_path(home, tmp_path / "root/sequences/08/labels/000000.label")


def test_writer_replaces_unrelated_file_beside_ground_truth(home, tmp_path):
    add_dataset_with_external_labels(home, tmp_path)
    for data in (b"first", b"second"):
        write_output(home, tmp_path / "gt/other.label", data)
    assert {path.name for path in (tmp_path / "gt").iterdir()} == {"a.label", "other.label"}
    assert (tmp_path / "gt/other.label").read_bytes() == b"second"


def test_stream_fails_when_concurrent_stream_finishes_first(home, tmp_path):
    path = tmp_path / "out/a.zip"
    with pytest.raises(SquallError, match="Another process wrote"), OutputWriter(home).open_stream(path) as slow_file:
        slow_file.write(b"slow")
        with OutputWriter(home).open_stream(path) as fast_file:
            fast_file.write(b"fast")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"fast"]


@pytest.mark.slow
def test_predict_keeps_output_of_command_that_finished_meanwhile(home, tmp_path):
    add_dataset(home, "data", write_kitti(tmp_path / "root"), "semantickitti")
    api.add_model("mine", write_model(tmp_path))
    output = tmp_path / "out.zip"
    first_spec, second_spec = (
        build_predict_spec(home, "mine", target, output, Compute()) for target in ("data:val", "data:train")
    )
    run_job(home, first_spec)
    expected = output.read_bytes()
    with pytest.raises(SquallError, match="Another process wrote"):
        run_job(home, second_spec)
    assert output.read_bytes() == expected
    assert list_runs(home)[0].state == "failed"


@pytest.mark.slow
def test_segment_keeps_one_origin_for_each_output_directory(home, tmp_path):
    api.add_model("mine", write_model(tmp_path))
    first_directory = write_scans(tmp_path / "first", "a", "b")
    second_directory = write_scans(tmp_path / "second", "a", "b")
    output = tmp_path / "out"
    concurrent_spec = create_segment_spec(home, [second_directory], output, "mine")
    run_job(home, create_segment_spec(home, [first_directory], output, "mine"))
    with pytest.raises(SquallError, match="of the model 'mine'"):
        run_job(home, concurrent_spec)
    for scans, model in [(second_directory, "mine"), (first_directory, "starter")]:
        with pytest.raises(SquallError, match="of the model 'mine'"):
            create_segment_spec(home, [scans], output, model)
    assert create_segment_spec(home, [first_directory], output, "mine").folder == str(output)
    for path in output.glob("*.label"):
        path.unlink()
    assert create_segment_spec(home, [second_directory], output, "starter").folder == str(output)


def test_segment_rejects_directory_with_labels_of_other_scans(home, tmp_path):
    write_output(home, tmp_path / "out/c.label", b"")
    with pytest.raises(SquallError, match=r"c\.label belongs to none of these scans"):
        create_segment_spec(home, [write_scans(tmp_path / "scans", "a", "b")], tmp_path / "out")


@pytest.mark.parametrize("name", ["model.onnx", "model.pt"])
def test_export_rejects_suffix_of_another_format(home, tmp_path, name):
    with pytest.raises(SquallError, match=r"must end in \.safetensors"):
        export_model(home, "starter", tmp_path / name, False)
    assert not (tmp_path / name).exists()
