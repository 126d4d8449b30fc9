"""The one error that users are meant to see."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


def names_its_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes a misspelt keyword an InputError that lists the right ones."""
    code = function.__code__
    known = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    @functools.wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if unknown := sorted(set(keywords) - set(known)):
            raise InputError(
                f"Unknown setting {unknown[0]!r}. The settings are {', '.join(known[code.co_argcount :])}."
            )
        return function(*arguments, **keywords)

    return checked
