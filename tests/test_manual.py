"""Run the manual's commands as written, on synthetic data and with tiny recipes."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.drives import to_rows, write_recording
from tests.support.runs import TINY_FLAGS
from tests.support.scans import encode_scan, make_synthetic_scan, write_kitti, write_stf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")]


@pytest.fixture
def run_page_commands(run_squall, tmp_path):
    """A function that runs the `squall` commands of a Markdown page, and returns their output by subcommand."""
    write_kitti(tmp_path / "data/SemanticKITTI")
    write_stf(tmp_path / "data/SemanticSTF")
    (tmp_path / "scan.bin").write_bytes(encode_scan(make_synthetic_scan()))

    def run_commands(page):
        text = (ROOT / page).read_text()
        outputs = {}
        for code_block in re.finditer(r"(?s)(?<=```python\n)# (\w+\.py)\n.*?(?=```)", text):
            (tmp_path / code_block[1]).write_text(code_block[0])
        for line in re.findall(r"(?m)^squall (?!up)(.*)", text):
            arguments = shlex.split(line.replace("~/", ""), comments=True)
            subcommand = arguments[0]
            if subcommand == "train":
                arguments += TINY_FLAGS
            outputs[subcommand] = outputs.get(subcommand, "") + run_squall(*arguments)
        return outputs

    return run_commands


@pytest.mark.slow
def test_readme_commands_rank_and_segment(run_page_commands, tmp_path):
    outputs = run_page_commands("README.md")
    assert "fog:heavy" in outputs["leaderboard"]
    assert (tmp_path / "scan.ply").stat().st_size > 3000


@pytest.mark.slow
def test_benchmark_my_model_walkthrough_prints_documented_output(run_page_commands):
    page = "docs/walkthroughs/benchmark-my-model.md"
    outputs = run_page_commands(page)
    documented_output = re.findall(r"(?s)```text\n(.*?)```", (ROOT / page).read_text())[0]
    assert documented_output.splitlines()[0] in outputs["evaluate"]
    assert "fog:heavy" in outputs["evaluate"]
    assert "Fell sharply" in outputs["compare"]


@pytest.mark.slow
def test_reproduce_the_paper_walkthrough_trains_and_queues_study(run_page_commands, run_squall):
    outputs = run_page_commands("docs/walkthroughs/reproduce-the-paper.md")
    assert "snow" in outputs["train"]
    assert "dguil" in outputs["leaderboard"]
    assert "35.5" in outputs["leaderboard"]
    assert [job["state"] for job in json.loads(run_squall("runs", "list", "--json"))].count("queued") == 18


@pytest.mark.slow
def test_check_my_drive_walkthrough_labels_triages_and_reports(run_page_commands, tmp_path):
    sweeps = [to_rows(make_synthetic_scan(seed)) for seed in range(3)]
    write_recording(tmp_path, "ros1.mcap", sweeps).rename(tmp_path / "drive.mcap")
    outputs = run_page_commands("docs/walkthroughs/check-my-drive.md")
    assert "3 sweeps" in outputs["scan"]
    assert "drive.mcap:000002" in outputs["triage"]
    assert len(list((tmp_path / "labelled").glob("*.ply"))) == 3
    assert "simulated fog" in outputs["limit"]
    assert "Phantoms" in (tmp_path / "report.html").read_text()


def test_relative_links_resolve_to_files_and_headings():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked_path = page.parent / target if target else page
            assert linked_path.exists(), f"{page.name} links to {target}"
            headings = re.findall(r"(?m)^#+ (.*)", linked_path.read_text()) if anchor else []
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            assert not anchor or anchor.removesuffix("-1") in anchors, f"{page.name} links to {target}#{anchor}"
