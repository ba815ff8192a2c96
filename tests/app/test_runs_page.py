"""The Runs page, in a browser. No worker runs, so every job stays as it was queued."""

import json
import shutil

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from db import schema
from db.repositories.jobs import get_job_log
from db.sql import now
from engine.scoring.prediction_ids import KITTI_IDS
from engine.weather.suites import CONDITION_SETS
from squall.datasets.registration import add_dataset
from squall.runs.deletion import delete_run
from tests.support.browser import fill_input, select_option, upload_file
from tests.support.runs import build_tiny_spec, wait_until
from tests.support.scans import write_kitti
from workers.jobs.check_dataset import CheckSpec
from workers.processes.submit import run_foreground_job
from workers.queue.creation import create_job
from workers.queue.jobs import cancel_job, list_runs
from workers.scheduling.attempts import claim_job

pytestmark = pytest.mark.slow


def get_field(page, label):
    return page.get_by_label(label, exact=True).first  # a widget that is being replaced exists twice, briefly


def get_button(parent, name):
    return parent.get_by_role("button", name=name, exact=True)


def get_card(page, job):
    return page.locator(f".st-key-run-{job.id}")


def add_multiselect_option(page, label, option):
    page.get_by_test_id("stMultiSelect").filter(has_text=label).locator("input").fill(option.split()[0])
    page.get_by_role("option", name=option, exact=True).click()
    page.keyboard.press("Escape")


def open_form(page, name, submit_label):
    page.get_by_role("radio", name=name, exact=True).click()
    expect(get_button(page, submit_label)).to_be_visible()
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()


def click_button(page, name, click_count=1, delay=0):
    page.wait_for_timeout(1200)  # longer than DOUBLE_CLICK_SECONDS
    get_button(page, name).click(click_count=click_count, delay=delay)


def submit_form(home, page, name, **click_options):
    """Click the button `name`, assert that it queues exactly one run, and return that job."""
    previous_count = len(list_runs(home))
    click_button(page, name, **click_options)
    job = wait_until(lambda: list_runs(home)[: -previous_count or None], 30)[0]
    expect(get_card(page, job)).to_be_visible()
    assert len(list_runs(home)) == previous_count + 1
    return job


def assert_submit_fails(home, page, name, reason):
    """Click the button `name`, and assert that it displays `reason` and queues nothing."""
    previous_count = len(list_runs(home))
    click_button(page, name)
    expect(page.get_by_role("alert").filter(has_text=reason)).to_be_visible()
    assert len(list_runs(home)) == previous_count


def test_training_form_queues_displayed_values(home, synthetic_kitti, serve, page, tmp_path):
    page.set_viewport_size({"width": 1280, "height": 2400})  # a menu closes when the page scrolls
    page.goto(serve("web") + "/runs")
    select_option(page, "Train on", "toy:train (4 scans)")
    add_multiselect_option(page, "Also under", "fog")
    select_option(page, "Preset", "paper")
    page.get_by_text("Recipe", exact=True).click()
    expect(get_field(page, "Steps")).to_have_value("50")
    fill_input(page, "Batch size", 1)
    expect(get_field(page, "Steps")).to_have_value("200")

    add_dataset(home, "another", write_kitti(tmp_path / "another"), "semantickitti")
    shutil.copytree(synthetic_kitti / "sequences" / "01", synthetic_kitti / "sequences" / "02")
    add_dataset(home, "toy", synthetic_kitti, "semantickitti")
    fill_input(page, "Learning rate", 0.0123456789)
    expect(get_field(page, "Steps")).to_have_value("300")
    expect(page.get_by_role("combobox", name="Train on")).to_have_value("toy:train (6 scans)")
    first = submit_form(home, page, "Queue run", click_count=2)
    spec = first.spec
    recipe = spec.training.recipe
    assert (str(spec.source), sorted(map(str, spec.targets))) == ("toy:train", ["storm:val", "toy:val"])
    assert (recipe.steps, recipe.batch_size, recipe.learning_rate) == (300, 1, 0.0123456789)
    assert spec.weather == CONDITION_SETS["fog"]
    expect(get_card(page, first)).to_contain_text("storm:val, toy:val, also under simulated fog")

    for label, invalid_value, reason in (
        ("Batch size", 0, "batch_size cannot be 0"),
        ("Seed", -1, "seed cannot be -1"),
    ):
        get_field(page, label).fill(str(invalid_value))
        assert_submit_fails(home, page, "Queue run", reason)
        fill_input(page, label, 2)
    page.get_by_text("Options of dguil").click()
    get_field(page, "Ema rate").fill("2")
    assert_submit_fails(home, page, "Queue run", "ema_rate: 2.0 is greater than the maximum of 1")
    fill_input(page, "Ema rate", "")
    expect(get_field(page, "Ema rate")).to_have_value("")  # its default depends on the number of steps
    fill_input(page, "Mil weight", 1)
    fill_input(page, "Mil weight", "")
    expect(get_field(page, "Mil weight")).to_have_value("0.0003")

    # Each edit is still uncommitted when the button is clicked.
    for batch_size, delay in ((1, 0), (3, 100), (6, 300), (2, 20)):
        get_field(page, "Batch size").fill(str(batch_size))
        recipe = submit_form(home, page, "Queue run", delay=delay).spec.training.recipe
        assert (recipe.batch_size, recipe.steps) == (batch_size, 300 // batch_size)
        expect(get_field(page, "Steps")).to_have_value(str(recipe.steps))

    fill_input(page, "Steps", 7)
    select_option(page, "Train on", "another:train (4 scans)")
    open_form(page, "Score", "Queue scoring")
    open_form(page, "Train", "Queue run")
    get_field(page, "Name").fill("last")
    last = submit_form(home, page, "Queue run")
    assert (last.name, str(last.spec.source), last.spec.targets) == ("last", "another:train", spec.targets)
    assert last.spec.training.recipe == recipe.model_copy(update={"steps": 7})
    assert (last.spec.training.seed, last.spec.training.options) == (2, spec.training.options)


def test_evaluation_import_and_study_forms_queue_displayed_values(home, synthetic_kitti, serve, page):
    older = run_foreground_job(home, "older", build_tiny_spec(home), lambda _: None)
    page.goto(serve("web") + "/runs?form=score")
    model = page.get_by_role("combobox", name="Model")
    expect(model).to_have_value("older")
    expect(get_card(page, older).get_by_role("link", name="Its model")).to_have_attribute("href", "models?model=older")
    add_multiselect_option(page, "Score on", "storm:val (3 scans)")
    newer = run_foreground_job(home, "newer", build_tiny_spec(home), lambda _: None)
    expect(get_card(page, newer)).to_contain_text("done")
    job = submit_form(home, page, "Queue scoring")
    assert (job.spec.model, list(map(str, job.spec.targets))) == ("older", ["storm:val"])

    cancel_job(home, job.id)
    delete_run(home, older.id)
    assert_submit_fails(home, page, "Queue scoring", "'older' was not found")
    select_option(page, "Model", "newer")
    assert submit_form(home, page, "Queue scoring").spec.model == "newer"

    open_form(page, "Predictions", "Score them")
    upload_file(page, 0, "mine.zip", b"only a worker opens it")
    select_option(page, "They are for", "toy:val (2 scans)")
    job = submit_form(home, page, "Score them")
    assert (job.name, str(job.spec.target), job.spec.ids) == ("mine", "toy:val", KITTI_IDS)
    expect(get_card(page, job)).to_contain_text("mine.zip on toy:val")

    open_form(page, "Checkpoint", "Import it")
    upload_file(page, 0, "theirs.pt", b"likewise")
    get_field(page, "Voxel size in metres").fill("5")
    assert_submit_fails(home, page, "Import it", "voxel_size cannot be 5")
    get_field(page, "Voxel size in metres").fill("0.125")
    job = submit_form(home, page, "Import it")
    assert job.spec.voxel_size == 0.125
    expect(get_card(page, job)).to_contain_text("from theirs.pt")

    open_form(page, "A study", "Queue study")
    get_field(page, "Seeds").fill("0")
    assert_submit_fails(home, page, "Queue study", "from 1 to 20 seeds")
    get_field(page, "Seeds").fill("2")
    click_button(page, "Queue study", click_count=2)
    expect(page.get_by_text("Runs: 0 new, 8 reused")).to_be_visible()
    assert [job.spec.training.seed for job in list_runs(home, 8)] == [1] * 4 + [0] * 4


def test_run_cards_display_status_and_act_once_per_double_click(home, synthetic_kitti, serve, page, run_squall):
    killed, first, second = (create_job(home, name, build_tiny_spec(home)) for name in ("killed", "first", "second"))
    check = create_job(home, "toy", CheckSpec(dataset="toy", path=str(synthetic_kitti), whole=True))
    claim_job(home, check.id).finish({"problems": 2})
    claim_job(home, killed.id, "gone").update(stage="training", done=4, total=10, seconds_left=6)
    with home.transaction() as connection:
        expired_lease_values = {"started_at": now() - 130, "last_heartbeat_at": now() - 30, "lease_until": now() - 1}
        connection.execute(update(schema.jobs).filter_by(id=killed.id).values(expired_lease_values))
    page.goto(serve("web") + "/runs")
    expect(get_card(page, killed)).to_contain_text("interrupted killed")
    expect(get_card(page, killed)).to_contain_text("stopped at training: 4 of 10")
    expect(get_card(page, killed)).not_to_contain_text("left")
    expect(get_card(page, check)).to_contain_text("2 problems Checking toy")
    listed_runs = json.loads(run_squall("runs", "list", "--json"))
    assert [run["status"] for run in listed_runs] == ["2 problems", "queued", "queued", "interrupted"]
    assert "interrupted. stopped at training: 4 of 10. No worker is running" in run_squall("runs", "show", killed.id)

    get_button(get_card(page, first), "Cancel").dblclick(delay=150)  # the next card has time to move under the pointer
    expect(get_card(page, first)).to_contain_text("cancelled")
    click_button(page, "Retry")
    expect(get_card(page, first)).to_contain_text("queued")
    assert get_job_log(home, second.id) == []

    claim_job(home, killed.id).finish({})
    expect(get_card(page, killed)).to_contain_text("took 1 min 40 s over all attempts")
    select_option(page, "Details of", f"{first.id}: first")
    page.wait_for_url(f"**/runs?run={first.id}")
    page.reload()
    page.get_by_role("tab", name="Log").click()
    expect(page.get_by_role("tabpanel", name="Log")).to_contain_text("Retried")

    cancel_job(home, first.id)
    get_button(get_card(page, first), "Delete").click()
    click_button(page, "Delete for good", click_count=2)
    expect(get_card(page, first)).to_have_count(0)
    expect(page.get_by_text("was not found")).to_have_count(0)
    assert [job.name for job in list_runs(home)] == ["toy", "second", "killed"]
    page.goto(page.url.partition("?")[0] + f"?run={first.id}")
    expect(page.get_by_text(f"'{first.id}' was not found")).to_be_visible()
