"""The `score` and `predict` commands, which exchange predictions with other code."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import options
from app.cli.output import AsJson, print_json_or_text, print_warnings
from app.cli.running import run_in_foreground, run_or_queue
from engine.common.errors import SquallError
from engine.datasets.label_maps import TRAIN_IDS, TRAIN_IDS_FROM_ONE
from engine.scoring.prediction_ids import DATASET_IDS, KITTI_IDS, OPTION_BY_IDS
from squall.home import Home
from squall.models import exchange

cli = typer.Typer()


@cli.command()
def score(
    predictions: Annotated[
        Path,
        typer.Argument(
            help="A directory or zip of .label or .npy files, flat or in SemanticKITTI's submission layout."
        ),
    ],
    target: options.Target,
    name: Annotated[str, typer.Option(help="What to call the model on the leaderboard.")],
    train_ids: Annotated[bool, typer.Option("--train-ids", help="The files hold ids 0-18, as PointDR saves.")] = False,
    from_one: Annotated[bool, typer.Option("--train-ids-from-one", help="The files hold ids 1-19.")] = False,
    dataset_ids: Annotated[bool, typer.Option("--dataset-ids", help="The files hold the target's own ids.")] = False,
    kitti_ids: Annotated[bool, typer.Option("--semantickitti-ids", help="The files hold its raw ids.")] = False,
    weather: Annotated[
        list[str] | None, typer.Option(help="The conditions that `squall weather` wrote, each in its directory.")
    ] = None,
    queue: options.Queue = False,
    as_json: AsJson = False,
) -> None:
    """Score prediction files that any code made."""
    home = Home()
    id_flags = {TRAIN_IDS: train_ids, TRAIN_IDS_FROM_ONE: from_one, DATASET_IDS: dataset_ids, KITTI_IDS: kitti_ids}
    id_schemes = [id_scheme for id_scheme, is_set in id_flags.items() if is_set]
    if len(id_schemes) > 1:
        raise SquallError(f"Give only one of {', '.join(OPTION_BY_IDS.values())}.")
    input_file = exchange.prepare_input_file(predictions, for_workers=queue)
    spec = exchange.build_score_spec(home, name, target, input_file, next(iter(id_schemes), None), weather or [])
    run_or_queue(home, spec.model, spec, queue, as_json)


@cli.command()
def predict(
    model: str,
    target: options.Target,
    output: Annotated[Path, typer.Option("--output", "-o", help="The zip file to write.")],
    device: options.Device = "auto",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    as_json: AsJson = False,
) -> None:
    """Write a split's predictions as a SemanticKITTI or nuScenes submission."""
    home = Home()
    spec = exchange.build_predict_spec(home, model, target, output, options.parse_compute(device, backend, precision))
    outcome = run_in_foreground(home, spec.model, spec).outcome
    print_json_or_text(outcome, f"Wrote {output}, with the labels of {outcome['scans']:,} scans.", as_json)
    if outcome["incomplete"] and spec.target.split == "test":
        print_warnings([f"the benchmark's server will reject it. {outcome['incomplete']}"])
