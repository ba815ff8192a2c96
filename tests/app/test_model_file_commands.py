"""A user's model file, through the commands and the dashboard."""

import json
import os
import shutil
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
import torch
from playwright.sync_api import expect

from benchmarks.timing import SQUALL
from engine.classes import SEMANTIC_KITTI
from tests.support.browser import count_pixels, select_option
from tests.support.model_files import DOCUMENTED_MODELS, write_model
from tests.support.runs import wait_for_job, wait_for_worker_name, wait_until
from tests.support.scans import encode_scan, make_synthetic_scan

OLD_PYTHON_OPTIONS = [f"--python={python}"] if (python := os.environ.get("SQUALL_TEST_OLD_PYTHON")) else []


@pytest.mark.slow
def test_model_file_works_in_every_command_until_it_is_edited(synthetic_kitti, run_squall, tmp_path):
    model_path = write_model(tmp_path / "my model")
    run_squall("model", "add", "mine", model_path, *OLD_PYTHON_OPTIONS)
    clear_result, fog_result = json.loads(run_squall("evaluate", "mine", "--target=toy", "--weather=fog:10", "--json"))[
        "results"
    ]
    assert clear_result["miou"] > 97
    assert fog_result["model_loss"] == 0
    assert fog_result["sensor_loss"] > 1
    assert json.loads(run_squall("compare", "mine", "mine", "--target=toy", "--json"))["difference"] == 0
    scan = make_synthetic_scan(5)
    (tmp_path / "a.bin").write_bytes(encode_scan(scan))
    run_squall("segment", "a.bin", "--model=mine", "-o", "a.label")
    assert np.mean(np.fromfile(tmp_path / "a.label", "<u4") == SEMANTIC_KITTI.export_ids[scan.labels]) > 0.98
    run_squall("predict", "mine", "--target=toy", "-o", "p.zip")
    assert zipfile.ZipFile(tmp_path / "p.zip").getinfo("sequences/08/predictions/000001.label").file_size == 12_000

    moved_path = shutil.move(model_path.parent, tmp_path / "moved") / model_path.name
    assert "model add" in run_squall("evaluate", "mine", "--target=toy", should_fail=True)
    run_squall("model", "add", "mine", moved_path)
    moved_path.write_text(moved_path.read_text().replace("[8, 12]", "[8, 13]"))
    for command in (["segment", "a.bin", "--model=mine", "-o", "b.label"], ["model", "add", "mine", moved_path]):
        assert "not the model that was added as 'mine'" in run_squall(*command, should_fail=True)
    assert "is taken" in run_squall("model", "add", "starter", moved_path, should_fail=True)


@pytest.mark.slow
def test_failed_run_shows_scan_and_traceback_and_fixed_model_keeps_name(synthetic_kitti, run_squall, tmp_path):
    run_squall("model", "add", "mine", write_model(tmp_path, "raise KeyError('oh')"))
    process = subprocess.run([SQUALL, "evaluate", "mine", "--target=toy"], capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.startswith("Error: On 08/000000: the model raised KeyError: 'oh'\n")
    assert all(
        'by_position.py", line 6, in segment' in text for text in (process.stderr, run_squall("runs", "show", 2))
    )
    (tmp_path / "by_position.py").write_text("def segment(points):\n    return points[:, 0] * 0")
    (tmp_path / "classes.toml").write_text("[classes]\nroad = { ids = [7] }\nlava = {}")
    run_squall("model", "add", "mine", "by_position.py", "--classes=classes.toml")
    (result,) = json.loads(run_squall("evaluate", "mine", "--target=toy", "--json"))["results"]
    assert result["iou"]["road"] == pytest.approx(100 / 3)
    run_squall("segment", synthetic_kitti / "sequences/08/velodyne/000000.bin", "--model=mine", "-o", "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1].endswith(',7,"road"')
    run_squall("runs", "delete", 3, "--yes")
    assert "mine" not in run_squall("model", "list")


@pytest.mark.slow
def test_documented_torch_and_onnx_examples_give_equal_scores(synthetic_kitti, run_squall, tmp_path):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.ReLU(), torch.nn.Linear(32, 19))
    network[2].bias.data[[0, 8, 12]] += 2
    torch.save(network.state_dict(), tmp_path / "weights.pt")
    graph = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 13]>
        net (float[N, 4] points) => (float[N, 19] scores) {
            a = Gemm <transB = 1> (points, w0, w1)  b = Relu(a)  scores = Gemm <transB = 1> (b, w2, w3) }""")
    for index, weight in enumerate(network.parameters()):
        graph.graph.initializer.append(onnx.numpy_helper.from_array(weight.detach().numpy(), f"w{index}"))
    onnx.save(graph, tmp_path / "model.onnx")
    for name in ("pointwise.py", "from_onnx.py"):
        (tmp_path / name).write_text(DOCUMENTED_MODELS[name])
        run_squall("model", "add", name, name)
    comparison = json.loads(run_squall("compare", "pointwise.py", "from_onnx.py", "--target=toy", "--json"))
    assert comparison["miou"] > 5
    assert comparison["difference"] == pytest.approx(0, abs=0.05)


@pytest.mark.slow
def test_published_network_matches_reference_scores_and_opens_in_inspect(
    real_data_directory, run_squall, tmp_path, serve, page
):
    (tmp_path / "mininet-tiny.onnx").symlink_to(real_data_directory.parent / "golden/mininet-tiny.onnx")
    (tmp_path / "range_view.py").write_text(DOCUMENTED_MODELS["range_view.py"])
    assert len(DOCUMENTED_MODELS["range_view.py"].splitlines()) < 30
    for name in ("semantickitti", "wads"):
        run_squall("dataset", "add", name, real_data_directory / name, f"--kind={name}")
    run_squall("model", "add", "mininet", "range_view.py", *OLD_PYTHON_OPTIONS)
    results = json.loads(run_squall("evaluate", "mininet", "--target=wads", "--target=semantickitti", "--json"))[
        "results"
    ]
    assert [result["miou"] for result in results] == pytest.approx([14.56, 51.18], abs=0.02)
    for name in ("starter", "mininet"):
        run_squall("evaluate", name, "--target=semantickitti", "--weather=fog")
    combined_table = (
        run_squall("leaderboard", "--target=semantickitti").partition("all models on")[2].partition("\n\n")[0]
    )
    assert "starter" in combined_table
    assert "mininet" in combined_table
    assert "51.2" in combined_table

    url = serve("up")
    page.goto(f"{url}/leaderboard?view=Calibration&search=mininet")
    expect(page.locator("th", has_text="calibration error")).to_be_attached()
    page.goto(f"{url}/inspect?source=Dataset&split=semantickitti:val&model=mininet")
    expect(page.get_by_text("mininet: mIoU")).to_be_visible()
    select_option(page, "What if there were", "snow")
    expect(page.locator("th", has_text="stable")).to_be_attached()
    wait_until(lambda: count_pixels(page.locator(".pane").nth(1), "road") > 500, 30)


@pytest.mark.slow
def test_queued_run_waits_for_worker_with_model_file(
    storage_backend, home, synthetic_kitti, start_squall, run_squall, tmp_path
):
    model_path = write_model(tmp_path / "mine")
    run_squall("model", "add", "mine", model_path)
    moved_path = model_path.rename(tmp_path / "away.py")
    start_squall("worker")
    wait_for_worker_name(home, "runs")
    run = json.loads(run_squall("evaluate", "mine", "--target=toy", "--queue", "--json"))
    assert json.loads(run_squall("runs", "list", "--json"))[0]["waiting"] == f"It needs a worker that has {model_path}."
    moved_path.rename(model_path)
    job = wait_for_job(home, run["id"])
    assert (job.state, job.attempts) == ("done", 1)
