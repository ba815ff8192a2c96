"""Rejecting a single-value option that is passed twice with different values.

Typer would silently keep the last value, so `squall compare A B --target x --target y` could pass without checking x.
"""

from typing import Any

import typer

from engine.common.errors import SquallError


def validate_no_repeated_options(cli: typer.Typer, arguments: list[str]) -> None:
    """Raise SquallError if `arguments` give two different values to an option of `cli` that takes one."""
    flags = [argument.partition("=")[0] for argument in arguments if argument.startswith("-")]
    if len(set(flags)) == len(flags) and not {"-o", "--output"} <= set(flags):
        return  # skips building the command tree a second time, which is slow
    command: Any = typer.main.get_command(cli)
    first_values: dict[str, str] = {}
    remaining_arguments = iter(arguments)
    for argument in remaining_arguments:
        if argument == "--":
            return
        if argument in getattr(command, "commands", {}):
            command = command.commands[argument]
            continue
        flag, equals_sign, inline_value = argument.partition("=")
        option = next((param for param in command.params if flag.startswith("-") and flag in param.opts), None)
        if option is None or option.is_flag:
            continue
        value = inline_value if equals_sign else next(remaining_arguments, "")
        first_value = first_values.setdefault(option.name, value)
        if not option.multiple and value != first_value:
            raise SquallError(f"{flag} takes one value, and was given both '{first_value}' and '{value}'.")
