"""What to fit and how to test it. The command-line flags are made from these fields."""

import dataclasses
import numbers
from typing import Any

from mws.errors import InputError

METHODS = ("committee", "linear", "network", "pruned", "bottleneck")
VIEWS = ("standardised", "raw", "snv", "slope", "curvature", "arcsinh", "snv_noise", "slope_noise", "ssm")
MEMBERS = (
    *("linear", "network", "leading_network", "free_network", "reweighted", "wide", "local"),
    *("rough", "whitened", "adaptive", "selective", "robust", "pruned", "bottleneck"),
)


def _setting(default: Any, text: str, choices: tuple[str, ...] = ()) -> Any:
    return dataclasses.field(default=default, metadata={"help": text, "choices": choices})


@dataclasses.dataclass(frozen=True)
class Settings:
    """The defaults need no tuning."""

    method: str = _setting("committee", "A blend of nets, or one net of a kind.", METHODS)
    task: str = _setting(
        "auto",
        "By default, text, boolean and two-valued targets are classes.",
        ("auto", "regression", "classification"),
    )
    views: tuple[str, ...] = _setting(
        (), "The preprocessings to try. By default, all that suit the data.", VIEWS
    )
    members: tuple[str, ...] = _setting(
        (), "The committee's nets. By default, those worth their cost.", MEMBERS
    )
    center_groups: bool = _setting(
        False, "Remove each group's mean input. Prediction then needs whole groups."
    )
    screen: bool = _setting(True, "Keep what it takes to reject unfamiliar examples.")
    new_examples_from: str = _setting(
        "new", "Whether examples to screen will come from new groups or from known ones.", ("new", "known")
    )
    permutations: int = _setting(1000, "The size of the permutation test; 0 skips it.")
    permute_full_model: bool = _setting(False, "Refit the whole model in each permutation, not tuned ridge.")
    seed: int = _setting(0, "Fixes the folds, the nets' starts and the permutations.")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))
        if self.members and self.method != "committee":
            raise InputError(
                f"--members makes up a committee, but --method is {self.method}. Drop one of them."
            )


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    flag, choices = "--" + field.name.replace("_", "-"), field.metadata["choices"]
    if field.type is int:
        if not isinstance(value, numbers.Integral) or int(value) < 0:
            raise InputError(f"{flag} is {value!r}. Give a whole number, zero or more.")
        return int(value)
    if field.type is bool:
        if value not in (True, False):
            raise InputError(f"{flag} is {value!r}. Give True or False.")
        return bool(value)
    several = field.type is not str
    given = value if several and isinstance(value, list | tuple) else [value]
    names = [name.strip() for item in given for name in (str(item).split(",") if several else [str(item)])]
    for name in names:
        if name not in choices:
            raise InputError(f"{flag} cannot be {name!r}. Choose from {', '.join(choices)}.")
    return tuple(dict.fromkeys(names)) if several else names[0]


def make_settings(given: dict[str, Any]) -> Settings:
    """Builds the settings from a Python caller's keywords."""
    known = [field.name for field in dataclasses.fields(Settings)]
    if unknown := sorted(set(given) - set(known)):
        raise InputError(f"Unknown setting {unknown[0]!r}. The settings are {', '.join(known)}.")
    return Settings(**given)
