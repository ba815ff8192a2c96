"""Limits and the report, through the commands, the Python API and the dashboard."""

import json
import re
from html import unescape

import pytest
from playwright.sync_api import expect

import squall as api
from benchmarks.timing import open_browser
from engine.common.errors import SquallError
from squall.runs.deletion import delete_run
from tests.support.browser import count_pixels, download_text
from tests.support.people import load_model_function, write_crowds, write_model_file
from workers.queue.jobs import list_runs

MARKUP_NAME = "<img src=//x onerror=alert(1)> $a$ & {{7*7}}"


@pytest.fixture
def crowds(home, tmp_path):
    api.add_dataset("crowds", write_crowds(tmp_path / "crowds"), "semantickitti", home=home)
    api.add_model("dim", write_model_file(tmp_path, "dim"), home=home)


def extract_text(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html.partition("</style>")[2])).split())


def test_limit_answers_every_query_from_counts_of_current_files(home, crowds, run_squall, tmp_path):
    limit_arguments = ["limit", "dim", "--target=crowds", "--weather=fog"]
    text = run_squall(*limit_arguments, "--range=20:40")
    assert "in simulated fog: people at 20-40 m" in text
    assert "finds 40 of 40 objects (from instance ids)" in text
    assert "dim: 370 m of visibility (95% interval: 400 to 200)" in text
    assert "a perfect model: 140 m" in text
    near_limit = json.loads(run_squall(*limit_arguments, "--range=:20", "--json"))
    assert (near_limit["objects"], near_limit["model_interval"], near_limit["sensor_interval"]) == (
        40,
        [140, 100],
        [30, 15],
    )
    assert [point["model"] for point in near_limit["curve"]] == [1] * 4 + [0] * 5
    assert near_limit["simulated"]
    assert "too few objects for a limit (80 distinct, and 200 are needed)" in run_squall(
        *limit_arguments, "--keep=0.99"
    )
    vehicle_limit = api.limit("dim", "crowds", "fog", group="vehicles", home=home)
    assert (vehicle_limit["objects"], vehicle_limit["model_limit"], vehicle_limit["sensor_limit"]) == (0, None, None)
    with pytest.raises(SquallError, match="No class of crowds:val is in the group 'things'"):
        api.limit("dim", "crowds", "fog", group="things", home=home)
    with pytest.raises(SquallError, match="name"):  # its limits would then be another model's
        api.add_model("dim", write_model_file(tmp_path, "near-sighted"), home=home)

    run, *_ = (job for job in list_runs(home) if job.spec.kind == "limit")
    write_crowds(tmp_path / "crowds", 11)
    assert api.limit("dim", "crowds", "fog", home=home)["objects"] == 88
    delete_run(home, run.id)


def test_report_measures_runnable_models_and_lists_missing_results(home, crowds, run_squall, tmp_path):
    report_arguments = ["report", "dim", "--target=crowds", "-o"]
    assert "NAME.html" in run_squall(*report_arguments, "r.pdf", should_fail=True)
    not_measured = json.loads(run_squall(*report_arguments, "r.html", "--no-measure", "--json"))["not_measured"]
    assert not_measured == ["dim was not scored on crowds:val."]

    api.evaluate(load_model_function("near-sighted"), "crowds", name=MARKUP_NAME, home=home)
    with pytest.warns(UserWarning, match="Squall cannot run this model"):
        html = api.report([MARKUP_NAME, "dim"], "crowds", tmp_path / "r.html", home=home).read_text()
    assert "<img src=//x" not in html
    assert html.count("data:image/png") == 6
    assert html.count("data:image/svg") == 2
    for expected in (
        f"{MARKUP_NAME} scores 99.0 mIoU, and recognises 98.0% of the points on people.",
        f"{MARKUP_NAME} is much worse than dim in: recall of people beyond 30 m.",
        "Its recall of people, 100.0% before, is more than halved in fog at 100 m of visibility (0.0%)",
        "people beyond 20 m dim 40 of 40 370 m of visibility 95% interval: 400 to 200 perfect model: 140 m",
        f"The limits of {MARKUP_NAME} on crowds:val were not measured in fog, rain, snow.",
        "simulated weather on real scans",
    ):
        assert expected in extract_text(html)
    run_count = len(list_runs(home))
    (tmp_path / "dim.py").unlink()
    run_squall(*report_arguments, "again.html")
    assert len(list_runs(home)) == run_count
    assert "dim scores 100.0 mIoU" in extract_text((tmp_path / "again.html").read_text())


@pytest.mark.slow
def test_dashboard_report_opens_without_network_request(home, crowds, serve, tmp_path):
    api.evaluate(load_model_function("near-sighted"), "crowds", name=MARKUP_NAME, home=home)
    api.evaluate("dim", "crowds", home=home)
    expect.set_options(timeout=90_000)
    with open_browser() as page:
        page.goto(serve("up"))
        page.get_by_text("Make a report").click(timeout=60_000)
        page.get_by_role("button", name="Queue 2 runs").click()
        expect(page.get_by_text("A full report needs")).to_be_hidden()
        page.get_by_role("button", name="Write the report").click()
        report_path = tmp_path / "report.html"
        report_path.write_text(download_text(page, "Download the report"))

        page = page.context.browser.new_page(offline=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.on(
            "console", lambda message: requests.append(message.text)
        )  # a request that the CSP blocks is only logged
        page.goto(report_path.as_uri())
        expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP_NAME)
        expect(page.get_by_text("370 m of visibility", exact=True)).to_be_visible()
        assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 8
        assert count_pixels(page.get_by_alt_text("Errors").first, (222, 45, 38)) > 40  # the missed people
        assert [url for url in requests if not url.startswith("data:")] == [report_path.as_uri()]
