"""Python model files as users write them."""

import re
from pathlib import Path

_GUIDE = (Path(__file__).parents[2] / "docs/outside-models.md").read_text()
# The source of each example in the guide, by the file name in its first line.
DOCUMENTED_MODELS = {
    match[1]: match[0] for match in re.finditer(r"(?<=```python\n)# (\w+\.py)\n.*?(?=```)", _GUIDE, re.DOTALL)
}

_MODEL_TEMPLATE = """import numpy as np

def segment(points):
    labels = np.select([points[:, 2] < -1.6, points[:, 1] >= 6], [8, 12], 0)
    if len(points) <= 3000:
        {statement}
    return labels
"""


def write_model(directory, statement="pass", name="by_position.py", preamble=""):
    """Write a model file that labels every point of a synthetic scan correctly, and return its path.

    `statement` runs only on scans of up to 3,000 points, so not on the larger scan that validates a new model.
    `preamble` is inserted at the top of the file.
    """
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / name
    path.write_text(preamble + _MODEL_TEMPLATE.format(statement=statement))
    return path
