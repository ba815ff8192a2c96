"""Errors that are shown to users, and input validation that raises them."""

import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ValidationError

from engine.common.text import format_truncated_list

_MAX_LISTED_CHOICES = 30


class SquallError(Exception):
    """An error that the user can fix. The message is one line that names the cause and the fix."""


class ModelError(SquallError):
    """A user's model failed. The lines after the first are the model's traceback."""


@contextmanager
def add_error_context(scan_name: str) -> Iterator[None]:
    """Prefix `scan_name` to the message of any SquallError raised in this context, preserving its type."""
    try:
        yield
    except SquallError as error:
        raise type(error)(f"On {scan_name}: {error}") from error.__cause__


def validate_utf8_names(names: Iterable[str]) -> None:
    """Raise SquallError if one of `names` is not valid UTF-8.

    Python decodes the invalid bytes of a file name as surrogates, which neither a database nor JSON can store.
    """
    for name in names:
        if not name.isascii() and (printable_name := name.encode(errors="replace").decode()) != name:
            raise SquallError(f"The name {printable_name} is not in UTF-8. Rename it.")


def build_validated[T](model_class: Callable[..., T], **values: Any) -> T:
    """Return the pydantic model built from user-supplied `values`. Raises SquallError for the first invalid field."""
    try:
        return model_class(**values)
    except ValidationError as error:
        details = error.errors()[0]
        raise SquallError(f"{details['loc'][0]} cannot be {details['input']!r}. {details['msg']}.") from None


def parse_toml_model[M: BaseModel](model_class: type[M], data: bytes, file_name: str) -> M:
    """Return the pydantic model built from the TOML document `data`.

    Raises SquallError for invalid TOML or an invalid field. The message omits the value, which may be a secret.
    """
    try:
        return model_class(**tomllib.loads(data.decode("utf-8-sig")))
    except ValidationError as error:
        details = error.errors()[0]
        key_path = ".".join(map(str, details["loc"]))
        field = model_class.model_fields.get(str(details["loc"][0]))
        hint = f" {field.description}" if field and field.description else ""
        raise SquallError(f"In {file_name}, {key_path}: {details['msg']}.{hint}") from None
    except ValueError as error:
        raise SquallError(f"{file_name} is not a TOML file in UTF-8: {error}.") from None


def get_choice[T](noun: str, name: str, choices: Mapping[str, T]) -> T:
    """Return `choices[name]`, or raise a SquallError that lists the choices. `noun` names their type."""
    if name not in choices:
        choice_list = format_truncated_list(list(choices), _MAX_LISTED_CHOICES) or "none yet"
        raise SquallError(f"There is no {noun} '{name}'. Choose from: {choice_list}.")
    return choices[name]
