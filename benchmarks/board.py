"""Time pages and commands with many synthetic runs. Usage: python -m benchmarks.board [RUNS]"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from playwright.sync_api import Page
from sqlalchemy import Connection, insert, update

from benchmarks.timing import (
    create_temporary_home,
    go_to_page,
    measure_seconds,
    open_browser,
    print_timing,
    run_squall,
    serve_dashboard,
    wait_for_text,
)
from db import schema
from db.home import Home
from db.repositories.jobs import RUNS_QUEUE, JobState
from db.repositories.studies import save_study
from engine.networks.compute import Compute
from engine.recipe import resolve_recipe
from engine.scoring.bootstrap import RESAMPLE_COUNT
from engine.scoring.confusion import ConfusionAccumulator
from engine.studies import Study, Variant
from engine.weather import VERSION
from engine.weather.condition import ALL
from engine.weather.suites import expand_conditions
from squall.runs.requests import build_train_spec

CONDITIONS = expand_conditions(["all", "fog:20", "fog:400", "rain:5", "rain:25", "snow:2", "snow:5"])
CLEAR_BOARD_ID = 1
WEATHER_BOARD_ID = 2
BOARD_ID_BY_CONDITION = {ALL: CLEAR_BOARD_ID} | dict.fromkeys(CONDITIONS, WEATHER_BOARD_ID)
PROVENANCE_COLUMNS = {"runtime": "", "code_version": ""}
SEED_COUNT = 5
SCAN_COUNT = 4071
# Each text is on screen once its view or page has loaded.
VIEW_TEXTS = {
    "Classes": "motorcyclist",
    "Severity": "intensity_gain",
    "Weather": "averages the mIoU",
    "Confusion": "% of the class",
    "Range": "range (m)",
    "People": "any of those classes",
    "Calibration": "mean gap between",
    "Cost": "Times depend on",
    "Ranking": "Spread is the",
}
OVERVIEW_TEXT = "Ranks hold within a group"
PAGE_TEXTS = {
    "Models": "Where it is weakest",
    "Runs": "No worker is running",
    "Studies": "Scans of",
    "Inspect": "Try a simulated sample",
}
COMMANDS = [
    ["leaderboard", option] for option in ("--rows=20", "--format=table", "--format=latex", "--format=csv", "--json")
]
COMMANDS += [["runs", "list"], ["model", "list"], ["runs", "delete", "1", "--yes"]]


def _encode_result_arrays(rng: np.random.Generator) -> bytes:
    return ConfusionAccumulator(
        scan_names=[f"08/{index:06d}" for index in range(SCAN_COUNT)],
        scan_counts=list(rng.integers(0, 9999, (SCAN_COUNT, 19, 3))),
        confusion=rng.integers(0, 10**6, (5, 19, 20)),
        calibration=np.full((20, 2), 1000),
        confidence_sums=np.full(20, 1000.0),
    ).to_bytes()


def _list_result_ids(run_id: int) -> range:
    return range(run_id * len(BOARD_ID_BY_CONDITION), (run_id + 1) * len(BOARD_ID_BY_CONDITION))


def _insert_boards(connection: Connection) -> None:
    statement = insert(schema.boards).values(
        dataset="synthetic", split="val", fingerprint="0", label_map="", simulated=True, scans=SCAN_COUNT
    )
    connection.execute(statement.values(id=CLEAR_BOARD_ID, weather_version=0))
    connection.execute(statement.values(id=WEATHER_BOARD_ID, weather_version=VERSION))


def _insert_results(connection: Connection, run_id: int, array_keys: list[str], rng: np.random.Generator) -> None:
    result_ids = _list_result_ids(run_id)
    extra_true_positives = run_id // SEED_COUNT * 1000
    counts = rng.integers(10**5, 10**6, (len(result_ids), 19, 3)) + np.array([extra_true_positives, 0, 0])
    mious = (100 * counts[..., 0] / counts.sum(2)).mean(1)
    common_columns = PROVENANCE_COLUMNS | {"model_id": run_id, "job_id": run_id, "scans": SCAN_COUNT}
    result_rows = [
        {
            **common_columns,
            "id": result_id,
            "condition": condition,
            "board_id": BOARD_ID_BY_CONDITION[condition],
            "miou": miou,
            "arrays": array_keys[result_id % len(array_keys)],
        }
        for result_id, condition, miou in zip(result_ids, BOARD_ID_BY_CONDITION, mious.tolist(), strict=True)
    ]
    connection.execute(insert(schema.results), result_rows)
    count_rows = [
        (result_id, class_id, *class_counts)
        for result_id, result_counts in zip(result_ids, counts.tolist(), strict=True)
        for class_id, class_counts in enumerate(result_counts)
    ]
    connection.exec_driver_sql("INSERT INTO class_counts VALUES (?, ?, ?, ?, ?)", count_rows)
    deviations = rng.normal(0, 1, RESAMPLE_COUNT).astype("<f2").tobytes()
    resample_rows = [(result_id, deviations) for result_id in result_ids]
    connection.exec_driver_sql("INSERT INTO resamples VALUES (?, 40, ?)", resample_rows)


def _insert_study(connection: Connection, run_count: int) -> None:
    variant_count = min(run_count // SEED_COUNT - 1, 200)
    variants = tuple(Variant(method="source-only", name=f"variant {index}") for index in range(variant_count))
    job_ids = [list(range(SEED_COUNT * index, SEED_COUNT * (index + 1))) for index in range(1, variant_count + 1)]
    save_study(connection, "synthetic", Study(variants=variants), job_ids)


def insert_runs(home: Home, run_count: int) -> None:
    """Insert `run_count` finished runs and a study of them. They share a recipe, so they are in one ranking."""
    rng = np.random.default_rng(0)
    arrays = _encode_result_arrays(rng)
    array_keys = [home.artifacts.add("results", ".npz", arrays) for _ in range(997)]
    spec = build_train_spec(home, "source-only", "streets", ["streets"], list(CONDITIONS), "quick", 0, {}, Compute())
    job_columns = {
        "queue": RUNS_QUEUE,
        "spec": spec.model_dump(mode="json"),
        "state": JobState.DONE,
        "attempts": 1,
        "created_at": 1,
        "started_at": 1,
        "finished_at": 100,
    }
    model_columns = {
        **PROVENANCE_COLUMNS,
        "checkpoint": "none",
        "options": {},
        "preset": "quick",
        "recipe": resolve_recipe("quick", 1).model_dump(mode="json"),
        "source": "synthetic:train",
        "source_fingerprint": "0",
        "label_map": "",
        "trained_weather": [],
        "simulated": True,
    }
    with home.transaction() as connection:
        connection.execute(update(schema.models).values(id=0))  # moves the starter, so that model ids equal run ids
        _insert_boards(connection)
        for run_id in range(1, run_count + 1):
            method_index, seed = divmod(run_id, SEED_COUNT)
            identity = {"id": run_id, "name": f"run-{run_id}-"}
            outcome = {"model": identity["name"], "results": list(_list_result_ids(run_id))}
            connection.execute(insert(schema.jobs), job_columns | identity | {"outcome": outcome})
            model_row = model_columns | identity | {"job_id": run_id, "method": f"method-{method_index}", "seed": seed}
            connection.execute(insert(schema.models), model_row)
            _insert_results(connection, run_id, array_keys, rng)
        _insert_study(connection, run_count)


def invalidate_board_caches(home: Home) -> None:
    """Increment every board's version, as a changed result does."""
    with home.transaction() as connection:
        connection.exec_driver_sql("UPDATE boards SET version = version + 1")


def time_pages(home: Home, page: Page, url: str, run_count: int) -> None:
    """Print the time to open each page and each leaderboard view, and to filter the leaderboard."""

    def time_until_text(action: Callable[[], object], text: str) -> float:
        return measure_seconds(lambda: (action(), wait_for_text(page, text)))

    def time_open(name: str, text: str, invalidate_caches: bool) -> float:
        go_to_page(page, "Published")
        wait_for_text(page, "Copied from papers")
        page.wait_for_timeout(500)
        if invalidate_caches:
            invalidate_board_caches(home)
        return time_until_text(partial(go_to_page, page, name), text)

    def time_filter(text: str) -> float:
        page.wait_for_timeout(800)
        page.get_by_label("Name contains").fill(text)
        row_count = len({run // SEED_COUNT for run in range(1, run_count + 1) if text in f"run-{run}-"})
        return time_until_text(partial(page.keyboard.press, "Enter"), f"of {row_count:,} rows")

    first_visit_seconds = time_until_text(partial(page.goto, url), OVERVIEW_TEXT)
    print_timing("first visit, with the browser loading Streamlit", [first_visit_seconds])
    for name, text in {"Overview": OVERVIEW_TEXT, "Leaderboard": VIEW_TEXTS["Ranking"]}.items():
        print_timing(f"open the {name}, after a result has changed", [time_open(name, text, True) for _ in range(5)])
        print_timing("open it again", [time_open(name, text, False) for _ in range(5)])
    print_timing("filter by name", [time_filter(text) for text in ("run-1", "7-", "run-22", "33", "run-4", "run-5")])
    time_filter("")
    for view, text in VIEW_TEXTS.items():
        page.wait_for_timeout(800)
        button = page.get_by_role("radio", name=view, exact=True)
        print_timing(f"the {view} view", [time_until_text(partial(button.dispatch_event, "click"), text)])
    for name, text in PAGE_TEXTS.items():
        page.wait_for_timeout(800)
        print_timing(f"the {name} page", [time_until_text(partial(go_to_page, page, name), text)])


def main() -> None:
    run_count = int(sys.argv[1]) if sys.argv[1:] else 5000
    with create_temporary_home():
        home = Home()
        insert_runs(home, run_count)
        print(f"{run_count:,} runs of {len(CONDITIONS)} conditions each:")
        with serve_dashboard("web") as (url, _), open_browser() as page:
            page.wait_for_timeout(3000)
            time_pages(home, page, url, run_count)
        for command in COMMANDS:
            print_timing(f"squall {' '.join(command)}", [measure_seconds(partial(run_squall, *command))])


if __name__ == "__main__":
    main()
