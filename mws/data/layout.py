"""Where each input came from, so that maps can be written and new examples read the same way."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mws.data.images import maps
from mws.data.tables.names import axis_of
from mws.data.writing import write_table
from mws.errors import InputError

_MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 0.001}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Layout:
    kind: str  # "table", "volume" or "surface"
    size: int  # the number of inputs
    names: np.ndarray | None = None  # (size,) text: a table's input columns
    axis: np.ndarray | None = None  # (size,) wavelengths, where the names are such numbers
    shape: tuple[int, ...] | None = None  # an image's grid: (x, y, z) or (vertices,)
    affine: np.ndarray | None = None  # (4, 4) voxels to places, in `unit`
    kept: np.ndarray | None = None  # flat bool over the source's columns or voxels, in C order; None is all
    smooth: float | None = None  # FWHM in mm
    space_code: int = 2  # NIfTI's code for what the affine maps to, such as 4 for MNI; 0 if no side is known
    mirrored: bool = False  # the user says that `affine`, as read from the files, swaps left and right
    cifti: str | None = None  # the XML that describes a CIFTI file's brain models
    structure: str | None = None  # a GIFTI file's anatomical structure
    transposed: bool = False  # the training table had its examples as columns
    unit: str = "mm"  # or NIfTI's "meter" or "micron"

    def __repr__(self) -> str:
        return f"Layout({self.kind}, {self.size} inputs)"

    @property
    def scale(self) -> np.ndarray:
        """The factors (4, 1) that turn the affine's rows into mm."""
        return np.array([*[_MILLIMETRES[self.unit]] * 3, 1])[:, None]

    @property
    def placement(self) -> np.ndarray:
        """The affine (4, 4) that maps and figures use: the files' own, in mm and with the sides put right."""
        assert self.affine is not None
        return self.affine * self.scale * np.array([-1 if self.mirrored else 1, 1, 1, 1])[:, None]

    @property
    def voxel_sizes(self) -> np.ndarray:
        """(3,) the lengths of a voxel's edges, in mm."""
        return np.linalg.norm(self.placement[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        """A voxel's volume. An axis of no thickness counts as 1 mm."""
        return float(abs(np.linalg.det(self.placement)) or self.voxel_sizes[self.voxel_sizes > 0].prod())

    @property
    def titles(self) -> np.ndarray:
        """(size,) the inputs' names or, where they have none, their places in the source from 0."""
        if self.names is not None:
            return self.names
        return np.arange(self.size) if self.kept is None else np.flatnonzero(self.kept)

    def keeping(self, keep: np.ndarray) -> "Layout":
        """Returns the layout of the inputs where `keep`, shape (size,), is true."""
        kept = np.ones(self.size, bool) if self.kept is None else self.kept.copy()
        kept[np.flatnonzero(kept)] = keep
        names, axis = (None if values is None else values[keep] for values in (self.names, self.axis))
        return dataclasses.replace(self, size=int(keep.sum()), names=names, axis=axis, kept=kept)

    def to_volume(self, values: Any, fill: float = 0.0) -> np.ndarray:
        """Puts (..., size) values on the image grid, giving (..., *shape) with `fill` outside the mask."""
        values = np.asarray(values)
        if self.shape is None:
            raise InputError("These inputs came from a table, so they have no image grid.")
        grid = np.full((*values.shape[:-1], int(np.prod(self.shape))), fill, np.result_type(values, fill))
        grid[..., slice(None) if self.kept is None else self.kept] = values
        return grid.reshape(*values.shape[:-1], *self.shape)

    def from_volume(self, grid: np.ndarray) -> np.ndarray:
        """Returns the values (size,) that a `grid` of the layout's `shape` has at the inputs."""
        return grid.ravel() if self.kept is None else grid.ravel()[self.kept]

    def write_map(self, values: Any, names: Sequence[str], path_stem: str | Path, fill: float = 0.0) -> Path:
        """Writes (k, size) maps, called `names`, in the inputs' own format. Returns the file's path."""
        values, names, stem = np.atleast_2d(values), list(names), Path(path_stem)
        if values.shape != (len(names), self.size):
            raise ValueError(f"Expected {len(names)} maps of {self.size} inputs, not shape {values.shape}.")
        stem.parent.mkdir(parents=True, exist_ok=True)
        if self.kind == "table":
            heading = "input"
            while heading in names:
                heading += "_"
            columns = {heading: self.titles, **dict(zip(names, values, strict=True))}
            write_table(path := Path(f"{stem}.csv"), columns)
            return path
        grids = self.to_volume(values.astype(np.float32), fill)
        if self.kind == "volume":
            return maps.write_nifti(grids, stem, self.placement / self.scale, self.space_code, self.unit)
        if self.cifti is not None:
            return maps.write_cifti(grids, stem, names, self.cifti)
        return maps.write_gifti(grids, stem, names, self.structure)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns arrays that need no pickle, for `layout_from_arrays`."""
        arrays = {name: np.asarray(value) for name, value in vars(self).items() if value is not None}
        if self.kept is not None:
            arrays |= {"kept": np.packbits(self.kept), "kept_count": np.asarray(self.kept.size)}
        if self.cifti is not None:
            arrays["cifti"] = np.frombuffer(self.cifti.encode(), np.uint8)
        return arrays


def table_layout(size: int, columns: Any = None, *, transposed: bool = False) -> Layout:
    if columns is None:
        return Layout("table", size, transposed=transposed)
    names = list(map(str, columns))
    return Layout("table", size, np.array(names, str), axis_of(names), transposed=transposed)


def layout_from_arrays(arrays: Mapping[str, np.ndarray]) -> Layout:
    """Inverts `Layout.to_arrays`."""
    try:
        fields: dict[str, Any] = {
            name: value.item() if value.ndim == 0 else value for name, value in arrays.items()
        }
        if "kept" in fields:
            fields["kept"] = np.unpackbits(fields["kept"], count=fields.pop("kept_count")).astype(bool)
        if "cifti" in fields:
            fields["cifti"] = fields["cifti"].tobytes().decode()
        if "shape" in fields:
            fields["shape"] = tuple(fields["shape"].tolist())
        layout = Layout(**fields)
        sizes = {len(values) for values in (layout.names, layout.axis) if values is not None}
        if layout.kept is not None:
            sizes.add(int(layout.kept.sum()))
        if sizes - {layout.size}:
            raise ValueError("its sizes disagree")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"The model's record of its inputs is damaged ({error}). Fit it again.") from error
    return layout
