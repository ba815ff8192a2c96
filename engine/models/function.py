"""A Segmenter that calls a user's Python function in this process."""

from collections.abc import Callable
from typing import Any

import numpy as np

from engine.classes import ClassSet
from engine.common.errors import ModelError
from engine.models.model_output import build_model_input, parse_model_output
from engine.models.model_server import format_user_traceback, to_numeric_array
from engine.models.segmenter import Prediction, Segmenter
from engine.models.state_check import StateCheck
from engine.scans.scan import Scan

Segment = Callable[[np.ndarray], Any]


class FunctionSegmenter(Segmenter):
    """A prediction raises ModelError if `function` raises or returns invalid output."""

    def __init__(self, function: Segment, classes: ClassSet) -> None:
        self.function = function
        self.classes = classes
        self.state_check = StateCheck()

    @property
    def runs_on(self) -> str:
        return "a Python function"

    def __call__(self, scan: Scan) -> Prediction:
        try:
            output = to_numeric_array(self.function(build_model_input(scan)))
        except Exception as error:
            raise ModelError(f"the model raised {format_user_traceback(error)}") from error
        return parse_model_output(output, len(scan), self.classes)
