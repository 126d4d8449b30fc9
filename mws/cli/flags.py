"""absl flags, made from the fields of the settings classes."""

import dataclasses
import os
import re
import textwrap
from collections.abc import Collection
from typing import Any

from absl import flags

from mws.errors import InputError
from mws.settings import Settings

_DEFINERS: dict[Any, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    float | None: flags.DEFINE_float,
    int | None: flags.DEFINE_integer,
    tuple[str, ...]: flags.DEFINE_multi_string,
    tuple[Any, ...]: flags.DEFINE_multi_string,
}
_NAME_FILES = {"images", "spectra", "matrices", "events", "mask", "labels", "sheet", "parts", "old"}


def define_fields(
    values: flags.FlagValues, settings: Any, without: Collection[str] = (), **names: Collection[str]
) -> None:
    """`names` gives the choices of fields that do not list their own."""
    for field in dataclasses.fields(settings):
        if field.name not in without:
            text = field.metadata["help"]
            if choices := names.get(field.name) or field.metadata.get("choices"):
                text += f" Choices: {', '.join(choices)}."
            define = _DEFINERS.get(field.type, flags.DEFINE_string)
            define(field.name.replace("_", "-"), field.default, text, flag_values=values)


def define_settings(values: flags.FlagValues) -> None:
    from mws.committee.members import MEMBERS
    from mws.views.view import VIEWS

    define_fields(values, Settings, members=MEMBERS, views=VIEWS)


def define_output(values: flags.FlagValues, text: str) -> None:
    flags.DEFINE_string("out", None, text, flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace what is at --out.", flag_values=values)


def given_fields(values: flags.FlagValues, settings: Any) -> dict[str, Any]:
    """Returns the fields of `settings` that the command line set."""
    names = {field.name.replace("_", "-"): field.name for field in dataclasses.fields(settings)}
    return {
        name: values[flag].value for flag, name in names.items() if flag in values and values[flag].present
    }


def parse(values: flags.FlagValues, arguments: list[str], command: str) -> list[str]:
    """Sets the flags, in which underscores may stand for dashes, and returns the other arguments."""
    dashed = [re.sub(r"^--[^=]+", lambda name: name[0].replace("_", "-"), argument) for argument in arguments]
    dashed = [re.sub(r"^--no-", "--no", argument) for argument in dashed]
    try:
        paths = values([command, *dashed])[1:]
    except flags.Error as error:
        raise InputError(f"{str(error).rstrip('.')}. See mws {command} --help.") from error
    if "groups" in values and values["groups"].present > 1:
        raise InputError("--groups takes one column. Give the one whose groups contain the others.")
    for name in _NAME_FILES & set(values):  # letting the last one win would leave a file out in silence
        if values[name].present > 1:
            raise InputError(f"--{name} was given more than once, and takes one value. Give it once.")
    if "out" in values:
        if not values.out:
            raise InputError(f"--out is missing. {values['out'].help}")
        values.out = os.path.expanduser(values.out)  # noqa: PTH111 (a shell leaves --out=~/run as it is)
    return paths


def one_table(paths: list[str]) -> str:
    if len(paths) != 1:
        found = f"{len(paths)}: {', '.join(paths[:3])}" if paths else "none"
        raise InputError(f"Give one table, not {found}. Quote patterns, and write booleans as --flag=false.")
    return paths[0]


def describe_flags(values: flags.FlagValues) -> str:
    lines = []
    for name in values:
        default = values[name].default
        text = values[name].help.split(";\n    repeat")[0] + (f" Default: {default}." if default else "")
        lines.append(
            textwrap.fill(
                text,
                100,
                initial_indent=f"  --{name} ".ljust(24),
                subsequent_indent=" " * 24,
                break_on_hyphens=False,
            )
        )
    return "\n".join(lines)
