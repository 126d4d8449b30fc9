"""The `mws` command. Each subcommand is a module with `USAGE`, `define(flags)` and `run(flags, paths)`."""

import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from mws._version import __version__
from mws.errors import InputError

COMMANDS = {
    "demo": "Build a synthetic PET study and analyse it, ending in a report.",
    "check": "Show what would be read and how it would be split, without fitting.",
    "fit": "Score, test and map a study, and save its model.",
    "predict": "Predict new examples, and reject unfamiliar ones.",
    "validate": "Score a saved model on an independent set.",
    "transfer": "Move a saved model to a new instrument, site or batch.",
    "update": "Add labelled examples to a saved model.",
}
HELP = "\n".join(
    [
        "usage: mws COMMAND [FILES] [FLAGS]\n\nLearn from few examples with very many correlated inputs.\n",
        *(f"  {name:<10}{text}" for name, text in COMMANDS.items()),
        "\nmws COMMAND --help lists a command's flags, and mws --version prints the version.",
    ]
)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 2 for bad input, 1 if memory ran out, 130 if interrupted, 141 if unread."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names may not fit the terminal's encoding
    name, *arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if name == "--version":
            print(f"mws {__version__}")
        elif name == "help" and arguments:
            _run(arguments[0], ["--help"])
        elif name in ("--help", "-h", "help"):
            print(HELP)
        else:
            _run(name, arguments)
        sys.stdout.flush()
    except InputError as error:
        print(f"mws: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails too
        return 141
    except OSError as error:
        print(f"mws: Cannot use {error.filename or 'a file'}: {error.strerror or error}.", file=sys.stderr)
        return 2
    except MemoryError as error:
        print(f"mws: Out of memory. {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("mws: interrupted.", file=sys.stderr)
        return 130
    return 0


def console() -> int:
    """`main` as a whole process, in which sweeping the libraries' objects for garbage would cost a second."""
    gc.set_threshold(200_000)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take 75% of every GPU it sees
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # the commands keep their own, in mws.compute.cache
    warnings.formatwarning = lambda message, *_: f"mws: {message}\n"  # type: ignore[assignment]
    status = main()
    gc.freeze()
    return status


def _run(name: str, arguments: list[str]) -> None:
    from absl import flags

    from mws.cli.flags import describe_flags, parse

    if name not in COMMANDS:
        raise InputError(f"There is no command {name!r}. Choose from {', '.join(COMMANDS)}.")
    command, values = importlib.import_module(f"mws.cli.{name}"), flags.FlagValues()
    command.define(values)
    if {"--help", "-h"} & set(arguments):
        print(f"usage: mws {name} {command.USAGE}\n\n{COMMANDS[name]}\n\n{describe_flags(values)}")
    else:
        command.run(values, parse(values, arguments, name))
