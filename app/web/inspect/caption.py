"""The caption below the viewer."""

from engine.export.inspection import Inspection
from squall.runs.queue import ViewSpec


def format_caption(inspections: dict[ViewSpec, Inspection], file_name: str) -> str:
    """Return plain text that describes the scan, its weather and each model's scores.

    `inspections` starts with the primary model. `file_name` is used for an uploaded scan.
    """
    primary_spec, primary = next(iter(inspections.items()))
    sentences = _describe_scan(primary_spec, primary, file_name)
    inspections_by_weather = {spec.weather: inspection for spec, inspection in inspections.items() if spec.weather}
    for weather, inspection in inspections_by_weather.items():
        damage = inspection.to_weathered()
        sentences.append(
            f"Simulated {weather} lost {damage.lost.sum():,} and turned {damage.false.sum():,} into false returns"
            + ("; both count as misses." if primary.has_truth else ".")
        )
    clear_suffix = " without it" if inspections_by_weather else ""
    for spec, inspection in inspections.items():
        scores = inspection.scores
        if scores.miou is not None:
            weather_suffix = f" in {spec.weather}" if spec.weather else clear_suffix
            metrics = f"mIoU {scores.miou:.1f} over {scores.classes} classes, accuracy {scores.accuracy:.1f}%"
            sentences.append(f"{spec.model}{weather_suffix}: {metrics}.")
    other_model = next((spec.model for spec in inspections if spec.model != primary_spec.model), None)
    if primary.has_truth and other_model:
        sentences.append(
            f"Fixed points are right with {primary_spec.model} and wrong with {other_model}; broken ones the other way."
        )
    return " ".join(sentences)


def _describe_scan(spec: ViewSpec, inspection: Inspection, file_name: str) -> list[str]:
    if spec.split:
        origin = "simulated" if spec.split.simulated else "real"
        weather_suffix = f", under simulated {spec.weather}" if spec.weather else ""
        title = f"Scan {inspection.name} of {spec.split}, {origin}{weather_suffix}"
    else:
        title = file_name
    sentences = [f"{title}, with {len(inspection.xyz):,} points, labelled by {spec.model}."]
    recorded_weathers = [
        f"{weather} (scan {indices.index(inspection.scan_index) + 1:,} of {len(indices):,})"
        for weather, indices in inspection.scan_indices_by_weather.items()
        if inspection.scan_index in indices
    ]
    if recorded_weathers:
        sentences.append(f"Recorded weather: {', '.join(recorded_weathers)}.")
    return sentences
