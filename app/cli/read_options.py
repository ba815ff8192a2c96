"""The options of the commands that read standalone scans and drives."""

from typing import Annotated

import typer

from engine.common.errors import build_validated
from engine.scans.read_options import METRES_PER_UNIT, UP_AXIS_ROTATIONS, ReadOptions

Columns = Annotated[
    str | None,
    typer.Option(
        help="A row of a .bin file: its number of float32 values, or fields, as in x,y,z,intensity:uint16,_:6."
    ),
]
Level = Annotated[bool, typer.Option(help="Rotate a tilted scan so that its ground is level.")]
IntensityScale = Annotated[float | None, typer.Option(help="The intensity of a full return. 0 ignores intensity.")]
SensorHeight = Annotated[float | None, typer.Option(help="Metres from the ground up to the origin.")]
Up = Annotated[str, typer.Option(help=f"The axis that points up: {', '.join(UP_AXIS_ROTATIONS)}.")]
Units = Annotated[str | None, typer.Option(help=f"One of {', '.join(METRES_PER_UNIT)}.")]
Topic = Annotated[str | None, typer.Option(help="The topic to read, if a recording has several point clouds.")]
Model = Annotated[
    str | None, typer.Option(help="By default, the one set with `squall model default`, or else starter.")
]


def parse_read_options(context: typer.Context) -> ReadOptions:
    """Return the values of the command's options that are fields of ReadOptions. Raise SquallError if invalid."""
    return build_validated(ReadOptions, **{name: context.params[name] for name in ReadOptions.model_fields})
