"""The tables of one model: its scores on every board, by severity and by class."""

from engine.ranking.result import Result
from engine.scoring.scores import find_low_support_classes
from engine.weather.condition import ALL, Condition
from squall.models.summary import BoardResults, ModelSummary
from squall.reports.ranking import SUPPORTED_MIOU, SUPPORTED_MIOU_NOTE
from squall.reports.table import Cell, Table
from squall.reports.weather import build_severity_rows


def build_model_scores_table(summary: ModelSummary) -> Table:
    """Return a row for each board and condition on which the model was scored."""
    rows = [
        _build_score_row(summary, board_results, condition)
        for board_results in summary.boards
        for condition in board_results.results
    ]
    notes = [SUPPORTED_MIOU_NOTE]
    if summary.other_seeds:
        notes.append(
            "The mean of seeds is that of the model's row on the board, where a repeated seed has its own row."
        )
    if any(board_results.clear for board_results in summary.boards):
        notes.append("The fall is over the classes that have ground truth both in the clear scans and in the weather.")
    return Table(f"Scores of {summary.model.name}, in percent", rows, " ".join(notes), is_ranked=False)


def _build_score_row(summary: ModelSummary, board_results: BoardResults, condition: Condition) -> dict[str, Cell]:
    board = board_results.board
    result = board_results.results[condition]
    scores = result.scores
    whole_target_label = "as recorded" if board.adverse else "clear"
    cells: dict[str, Cell] = {
        "target": board.target,
        "weather": whole_target_label if condition == ALL else condition,
        "mIoU": scores.miou,
        SUPPORTED_MIOU: scores.miou_supported,
    }
    if summary.other_seeds:
        seeds = summary.board_rows.get((board_results.board_id, condition))
        cells["mean of seeds"] = seeds.score if seeds else None
        cells["seeds"] = len(seeds.entries) if seeds else None
    drop = board_results.compute_drop(condition)
    cells["fall in weather"] = drop.value if drop else None
    cells |= {"accuracy": scores.accuracy, "classes": scores.classes, "scans": result.scan_count}
    training_note = ", which it trained on" if summary.model.was_trained_on(condition) else ""
    cells["measured on"] = board.scan_description + training_note
    return cells


def build_model_severity_table(model_name: str, board_results: BoardResults) -> Table:
    """Return a row for each effect, with the model's mIoU on clear scans and at each severity."""
    results = board_results.results
    mious = {condition: result.scores.miou for condition, result in results.items() if result.scores.miou is not None}
    rows = [{"method": model_name} | row for row in build_severity_rows(mious, board_results.clear_miou)]
    return Table(f"mIoU of {model_name} by severity", rows)


def build_weakest_classes_table(model_name: str, board_results: BoardResults, result: Result) -> Table:
    """Return a row for each class with ground truth in `result`, lowest IoU first and low-support classes last."""
    ious = result.scores.iou
    low_support = find_low_support_classes(result.counts, result.classes)
    point_counts = dict(zip(ious, result.counts[:, ::2].sum(1).tolist(), strict=True))  # TP + FN
    sorted_classes = sorted((name in low_support, iou, name) for name, iou in ious.items() if iou is not None)
    rows = []
    for has_low_support, iou, class_name in sorted_classes:
        cells: dict[str, Cell] = {"class": f"{class_name}\N{DAGGER}" if has_low_support else class_name, "IoU": iou}
        if board_results.clear:
            clear_iou = board_results.clear.scores.iou[class_name]
            cells["fall in weather"] = None if clear_iou is None else clear_iou - iou
        cells["points"] = point_counts[class_name]
        rows.append(cells)
    board = board_results.board
    caption = f"IoU of {model_name} on {board.target} in {result.condition}; measured on {board.scan_description}"
    notes = "\N{DAGGER} So few points that one object decides the score." if low_support else ""
    metadata = {"model": model_name, "target": board.target, "weather": result.condition}
    return Table(caption, rows, notes, is_ranked=False, metadata=metadata)
