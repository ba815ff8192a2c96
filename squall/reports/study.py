"""Text for a study's plan, and the tables of its results."""

from engine.common.column_names import rename_reserved_columns
from engine.common.text import format_count
from engine.ranking.entry import format_recipe
from engine.studies.scores import MIOU, MIOU_SUPPORTED, SeedStatistics, StudyTable
from squall.reports.paper import PUBLISHED
from squall.reports.progress import format_duration
from squall.reports.ranking import SUPPORTED_MIOU, SUPPORTED_MIOU_NOTE
from squall.reports.table import Cell, MultiValueText, Table, format_difference
from squall.studies.planning import StudyPlan

PUBLISHED_COLUMN = "published mIoU"
_FIXED_COLUMNS = ("variant", "recipe", "seeds", "baseline", "paired seeds", "evidence", PUBLISHED_COLUMN)
_TITLES = {MIOU_SUPPORTED: SUPPORTED_MIOU}


def format_plan(plan: StudyPlan) -> str:
    """Return the numbers of variants, seeds and runs, and the estimated duration of the new runs."""
    variant_count = len(plan.digests)
    seed_count = len(plan.digests[0])
    runs = f"{len(plan.new_specs)} new, {len(plan.reused_job_ids)} reused"
    counts = f"Variants: {variant_count}. Seeds: {seed_count}. Runs: {runs}."
    basis = "at the pace of earlier runs" if plan.is_estimate_from_history else "as a rough guess for two CPU cores"
    return f"{counts} Expect {format_duration(plan.estimated_seconds)}, {basis}." if plan.new_specs else counts


def build_study_tables(table: StudyTable) -> list[Table]:
    """Return one board's scores, then its paired differences and its published weather scores where it has any."""
    tables = (_build_score_table(table), _build_difference_table(table), _build_published_table(table))
    return [report_table for report_table in tables if report_table.rows]


def _build_score_table(table: StudyTable) -> Table:
    recipes = [format_recipe(row.training.preset, row.training.recipe.model_dump()) for row in table.rows]
    has_mixed_recipes = len(set(recipes)) > 1
    has_published_scores = any(row.published_scores for row in table.rows)
    rows = []
    for row, recipe in zip(table.rows, recipes, strict=True):
        cells: dict[str, Cell] = {"variant": row.variant.name}
        if has_mixed_recipes:
            cells["recipe"] = recipe
        cells["seeds"] = row.seeds
        cells |= _format_column_names({name: _format_statistics(row.scores.get(name)) for name in table.score_names})
        if has_published_scores:
            cells[PUBLISHED_COLUMN] = row.published_scores.get(MIOU)
        rows.append(cells)
    notes = ["Mean ± standard deviation over seeds."]
    if not has_mixed_recipes:
        notes.append(f"Recipe {recipes[0]}.")
    if MIOU_SUPPORTED in table.score_names:
        notes.append(SUPPORTED_MIOU_NOTE)
    for row in table.rows:
        if row.trained_on:
            notes.append(f"{row.variant.name} trained on the simulation behind {', '.join(row.trained_on)}.")
    metadata = _get_measured_metadata(table)
    if has_published_scores:
        metadata[f"{PUBLISHED_COLUMN} note"] = _format_published_note(table)
        notes.append(f"The column '{PUBLISHED_COLUMN}' is {_format_published_note(table)}")
    return Table(_format_caption("Scores", table), rows, " ".join(notes), is_ranked=False, metadata=metadata)


def _build_difference_table(table: StudyTable) -> Table:
    paired_rows = [(row, row.gain) for row in table.rows if row.gain]
    names = dict.fromkeys(name for row, _ in paired_rows for name in row.gains)
    rows = []
    for row, headline_gain in paired_rows:
        differences = {name: format_difference(gain.mean, gain.margin) for name, gain in row.gains.items()}
        cells: dict[str, Cell] = {"variant": row.variant.name, "baseline": row.baseline}
        cells["paired seeds"] = headline_gain.seed_count
        rows.append(cells | _format_column_names({name: differences.get(name, "") for name in names}))
    notes = (
        "Each variant minus its baseline, seed by seed: the mean and its 95% Student's t interval. "
        "The interval covers the seeds, and takes the target's scans as given."
    )
    return Table(_format_caption("Paired differences", table), rows, notes, metadata=_get_measured_metadata(table))


def _build_published_table(table: StudyTable) -> Table:
    names = [name for name in table.score_names if any(name in row.published_scores for row in table.rows)]
    rows = [
        dict[str, Cell](variant=row.variant.name, evidence=row.published_evidence)
        | {name: row.published_scores.get(name) for name in names}
        for row in table.rows
        if row.published_scores and len(names) > 1
    ]
    metadata = {"benchmark": table.published_benchmark, "provenance": _format_published_note(table)}
    notes = f"These are {_format_published_note(table)}"
    return Table(f"Published by weather, {table.published_benchmark}", rows, notes, is_ranked=False, metadata=metadata)


def _format_caption(subject: str, table: StudyTable) -> str:
    board = table.board
    setting = f"{table.source_text} to {board.target} ({format_count(board.scans, 'scan')})"
    return f"{subject}, {setting}; measured on {board.scan_description}"


def _get_measured_metadata(table: StudyTable) -> dict[str, str]:
    board = table.board
    return {"source": table.source_text, "target": board.target, "provenance": f"measured on {board.scan_description}"}


def _format_published_note(table: StudyTable) -> str:
    note = f"{PUBLISHED}, for {table.published_benchmark}"
    if names := [row.variant.name for row in table.rows if row.published_evidence.startswith("second-hand")]:
        note += f" (second-hand: {', '.join(names)})"
    return f"{note}. This study differs from the paper in: {'; '.join(table.differences_from_published)}."


def _format_column_names(cells: dict[str, Cell]) -> dict[str, Cell]:
    cells = rename_reserved_columns(cells, [*_FIXED_COLUMNS, *_TITLES.values()], "score")
    return {_TITLES.get(name, name): cell for name, cell in cells.items()}


def _format_statistics(statistics: SeedStatistics | None) -> str:
    if statistics is None:
        return ""
    text = f"{statistics.mean:.1f}" if statistics.std is None else f"{statistics.mean:.1f} ± {statistics.std:.1f}"
    return MultiValueText(text, {"": statistics.mean, "std": statistics.std})
