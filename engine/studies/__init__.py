"""A study is a named list of variants, each run with several seeds. The paper's tables are the TOML files here."""

import math
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from engine.common.errors import SquallError, parse_toml_model
from engine.common.frozen import FrozenModel
from engine.common.text import format_truncated_list
from engine.ranking.published import PublishedSource

MAX_VARIANTS = 200


class Variant(FrozenModel):
    """A method with option overrides. The field names are keys of study files, and are stored."""

    method: str
    name: str = ""
    set: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, list[Any]] = Field(default_factory=dict)  # expands to one variant for each combination
    baseline: str | None = None  # the variant that it is compared with; None for the study's first
    published: float | None = None  # mIoU from the study's `published_source`, where published.csv has no row for it

    def expand_grid(self, study_grid: dict[str, list[Any]]) -> list["Variant"]:
        """Return one variant for each combination of the values in this variant's `grid` and in `study_grid`.

        Raises SquallError if a key is set twice, or unless there are 1 to MAX_VARIANTS combinations.
        """
        name = self.name or self.method
        duplicate_keys = (self.set.keys() & self.grid.keys()) | (study_grid.keys() & (self.set | self.grid).keys())
        if duplicate_keys:
            raise SquallError(f"{name} already sets {', '.join(sorted(duplicate_keys))}, so a grid cannot vary it.")
        grid = self.grid | study_grid
        combination_count = math.prod(map(len, grid.values()))
        if not 0 < combination_count <= MAX_VARIANTS:
            raise SquallError(
                f"A grid has from 1 to {MAX_VARIANTS} combinations, and that of {name!r} has {combination_count:,}."
            )
        variants = []
        for values in product(*grid.values()):
            grid_point = dict(zip(grid, values, strict=True))
            study_grid_point = {key: grid_point[key] for key in study_grid}
            variants.append(
                Variant(
                    method=self.method,
                    name=_format_name(name, grid_point),
                    set=self.set | grid_point,
                    baseline=self.baseline and _format_name(self.baseline, study_grid_point),
                    published=None if grid_point else self.published,
                )
            )
        return variants


def _format_name(name: str, grid_point: dict[str, Any]) -> str:
    return ", ".join([name, *(f"{key}={value}" for key, value in grid_point.items())])


class Study(FrozenModel):
    """The content of a study file. The field names are its keys, and are stored."""

    title: str = ""
    columns: Literal["miou", "classes", "weather"] = "miou"
    published_source: PublishedSource = "semantickitti"
    set: dict[str, Any] = Field(default_factory=dict)  # for every variant; the user's overrides take precedence
    variants: tuple[Variant, ...] = Field(min_length=1)

    def expand_grid(self, grid: dict[str, list[Any]]) -> "Study":
        """Return this study with every variant expanded over its own grid and over `grid`.

        Raises SquallError for too many variants, a duplicate or unprintable name, or an unknown baseline.
        """
        variants = tuple(expanded for variant in self.variants for expanded in variant.expand_grid(grid))
        if len(variants) > MAX_VARIANTS:
            raise SquallError(f"A study has at most {MAX_VARIANTS} variants, and this one has {len(variants)}.")
        names = [variant.name for variant in variants]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise SquallError(f"Two variants have the same name, {duplicates[0]!r}. Give each a distinct `name`.")
        # Validated here and not on the fields, so that a stored study can always be read.
        for text in (self.title, *names):
            if not text.isprintable():
                raise SquallError(f"A title or a variant's name is one line of printable text, and {text!r} is not.")
        for variant in variants:
            other_names = [other.name for other in variants if other is not variant]
            if variant.baseline is not None and variant.baseline not in other_names:
                raise SquallError(
                    f"Variant {variant.name!r} has baseline = {variant.baseline!r}, which is not another variant's "
                    f"name. Choose from: {format_truncated_list([repr(name) for name in other_names], 30) or 'none'}."
                )
        return self.model_copy(update={"variants": variants})

    def get_baseline_index(self, variant_index: int) -> int | None:
        """Return the index of the variant that `variant_index` is compared with, or None if it has no baseline."""
        if baseline := self.variants[variant_index].baseline:
            return [variant.name for variant in self.variants].index(baseline)
        return 0 if variant_index else None


def load_built_in_studies() -> dict[str, Study]:
    """Return the studies of this package's TOML files, by file stem."""
    paths = sorted(Path(__file__).parent.glob("*.toml"))
    return {path.stem: parse_study(path.read_bytes(), path.name) for path in paths}


def parse_study(data: bytes, file_name: str) -> Study:
    """Return the study in the TOML `data`. Raises SquallError, which names `file_name`, if it is invalid."""
    return parse_toml_model(Study, data, file_name)
