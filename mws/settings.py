"""What to fit and how to test it. The command-line flags are made from these fields."""

import dataclasses
import math
import numbers
from typing import Any

from mws.errors import InputError

METHODS = ("committee", "linear", "network", "pruned", "bottleneck")


def _setting(default: Any, text: str, choices: tuple[str, ...] = ()) -> Any:
    return dataclasses.field(default=default, metadata={"help": text, "choices": choices})


@dataclasses.dataclass(frozen=True)
class Settings:
    """The settings of `mws.fit` and `mws.evaluate`, which describe each one. The defaults need no tuning."""

    method: str = _setting("committee", "A blend of nets, or one net of a kind.", METHODS)
    task: str = _setting(
        "auto",
        "By default, text, boolean and two-valued targets are classes.",
        ("auto", "regression", "classification"),
    )
    positive: str | None = _setting(None, "The class that sensitivity and the maps' sign refer to.")
    views: tuple[str, ...] = _setting((), "The preprocessings to try. By default, all that suit the data.")
    members: tuple[Any, ...] = _setting((), "The committee's nets. By default, those worth their cost.")
    keep: int | None = _setting(None, "Fit a model that needs only this many inputs.")
    infer_groups: bool = _setting(True, "Find examples that depend on each other, and keep them together.")
    depth: str = _setting(
        "auto",
        "Divide each example by its total. By default, only tables of sequencing counts are.",
        ("auto", "on", "off"),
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
    parts: Any = _setting(
        None, "Score each part alone: an atlas, a .gmt file of gene sets, or a number of bands."
    )
    part_names: Any = _setting(None, "A table of the atlas's numbers and names.")
    searchlight: float | None = _setting(None, "Score a sphere of this radius, in mm, around every voxel.")
    searchlight_permutations: int = _setting(
        0, "Permutations for a map of p-values, corrected over all spheres."
    )
    cluster_p: float = _setting(0.001, "The uncorrected p-value below which voxels form clusters.")
    seed: int = _setting(0, "Fixes the folds, the nets' starts and the permutations.")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))
        if self.members and self.method != "committee":
            raise InputError(
                f"--members makes up a committee, but --method is {self.method}. Drop one of them."
            )
        if self.keep and (self.members or self.views or self.method not in ("committee", "linear")):
            raise InputError(
                "--keep chooses its own nets, on the plain inputs. Drop --method, --members and --views."
            )
        if self.searchlight_permutations and not self.searchlight:
            raise InputError(
                "--searchlight-permutations needs a searchlight. Give its radius with --searchlight."
            )
        if self.part_names is not None and self.parts is None:
            raise InputError("--part-names names the regions of an atlas. Give the atlas with --parts.")

    @property
    def keeps_weights_alone(self) -> bool:
        """Whether the model is saved without its training examples."""
        return not self.screen and self.method != "committee"

    def as_plain(self) -> dict[str, Any]:
        """Returns the settings as JSON values, in which a user's own member is only its name."""
        given = {
            name: value if isinstance(value, str | int | None) else str(value)[:200]
            for name, value in (("parts", self.parts), ("part_names", self.part_names))
        }
        return (
            vars(self)
            | given
            | {"members": tuple(getattr(member, "name", member) for member in self.members)}
        )


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    flag, choices = "--" + field.name.replace("_", "-"), field.metadata["choices"]
    if field.type is Any or (value is None and field.default is None):
        return value
    if field.type in (int | None, float | None):
        whole = field.type == int | None
        if (
            not isinstance(value, numbers.Integral if whole else numbers.Real)
            or not 0 < float(value) < math.inf
        ):
            raise InputError(f"{flag} is {value!r}. Give a {'whole ' * whole}number above zero.")
        return int(float(value)) if whole else float(value)
    if field.type is int:
        if not isinstance(value, numbers.Integral) or int(value) < 0:
            raise InputError(f"{flag} is {value!r}. Give a whole number, zero or more.")
        return int(value)
    if field.type is float:
        if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
            raise InputError(f"{flag} is {value!r}. Give a number between 0 and 1.")
        return float(value)
    if field.type is bool:
        if value not in (True, False):
            raise InputError(f"{flag} is {value!r}. Give True or False.")
        return bool(value)
    if field.default == ():  # the plan checks these names, since it knows the members and views
        given = value if isinstance(value, list | tuple) else [value]
        items = (
            [part.strip() for part in item.split(",")] if isinstance(item, str) else [item] for item in given
        )
        return tuple(dict.fromkeys(part for parts in items for part in parts))
    if choices and str(value) not in choices:
        raise InputError(f"{flag} cannot be {str(value)!r}. Choose from {', '.join(choices)}.")
    return str(value)
