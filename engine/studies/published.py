"""The published scores that are shown beside a study's, and how the study's setting differs from the paper's."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.common.text import format_count
from engine.datasets.official_counts import get_official_scan_count
from engine.datasets.split import SplitRef
from engine.ranking.board import Board
from engine.ranking.published import PUBLISHED_WEATHERS, PublishedSource, find_published_row, is_published_target
from engine.recipe import Recipe, resolve_recipe
from engine.studies import Study, Variant
from engine.studies.scores import MIOU


class PublishedScores(NamedTuple):
    """A variant's published scores, and where they were copied from."""

    scores: dict[str, float]  # mIoU over all scans, and by weather
    evidence: str


def find_published_scores(study: Study, variant: Variant, source: PublishedSource) -> PublishedScores:
    """Return what was published for `variant` trained on `source`. The scores are empty if nothing was."""
    if row := find_published_row(source, variant.method, variant.set):
        scores = {name: score for name in (MIOU, *PUBLISHED_WEATHERS) if isinstance(score := row.get(name), float)}
        return PublishedScores(scores, str(row["evidence"]))
    if variant.published is not None and study.published_source == source:
        return PublishedScores({MIOU: variant.published}, "the study's file")
    return PublishedScores({}, "")


def list_differences(
    published_source: PublishedSource,
    sources: Sequence[SplitRef],
    source_scan_count: int,
    recipes: Sequence[Recipe],
    shared_options: Sequence[str],
    board: Board,
) -> list[str]:
    """Return a phrase for each way in which a study differs from the paper's runs from `published_source`.

    `shared_options` names the method options that were changed for the whole study.
    """
    differences = []
    paper_scan_count = get_official_scan_count(published_source, "all" if published_source == "synlidar" else "train")
    source_kinds = [source.kind for source in sources if not source.class_map]
    if (source_kinds, len(sources), source_scan_count) != ([published_source], 1, paper_scan_count):
        source_text = f"{' + '.join(map(str, sources))}, {format_count(source_scan_count, 'scan')}"
        differences.append(f"source ({source_text}, against the paper's {paper_scan_count:,})")
    if not is_published_target(board):
        target_text = f"{board.target}, {board.scans:,} {board.scan_description}"
        differences.append(f"target ({target_text}, against the whole of SemanticSTF's val)")
    paper_recipe = resolve_recipe("paper", paper_scan_count)
    if fields := [name for name, value in paper_recipe if any(getattr(recipe, name) != value for recipe in recipes)]:
        differences.append(f"recipe ({', '.join(fields)})")
    if shared_options:
        differences.append(f"method options ({', '.join(shared_options)})")
    if published_source == "semantickitti" and sources[0].label_map != "pointdr":
        differences.append("label map (the paper used its authors' own)")
    return [*differences, "protocol (the paper chose the checkpoint on the target, and ran one seed)"]
