"""Computing the arrays of a study's figure."""

import json
from contextlib import ExitStack
from typing import Any

from db.artifacts import FIGURES_DIRECTORY
from db.repositories.leases import Lease
from db.repositories.models import get_model
from engine.common.npz import encode_npz
from engine.models.network import NetworkSegmenter
from engine.networks.compute import Compute
from engine.studies.figures import compute_feature_embeddings, compute_weather_examples
from workers.execution.segmenters import open_segmenter
from workers.jobs.figure import FigureSpec
from workers.queue.jobs import Job


def run_figure_job(lease: Lease, job: Job, spec: FigureSpec) -> str:
    """Return the key of the .npz artifact with the figure's arrays."""
    home = lease.home
    frames = spec.target.list_frames()
    arrays: dict[str, Any] = {"titles": list(spec.models), "classes": json.dumps(spec.target.classes.serialize())}
    with ExitStack() as stack:
        networks = []
        for name in spec.models.values():
            segmenter = stack.enter_context(open_segmenter(home, get_model(home, name), Compute(), lease.log))
            if isinstance(segmenter, NetworkSegmenter):  # true of every model that a study trains
                networks.append(segmenter)
        if spec.figure == "weather":
            arrays |= compute_weather_examples(networks, frames, spec.weather)
        else:
            arrays |= compute_feature_embeddings(networks, frames)
    return home.artifacts.add(FIGURES_DIRECTORY, ".npz", encode_npz(arrays))
