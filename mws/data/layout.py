"""Where each input came from, so that maps can be written and new examples read the same way."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mws.data.backdrop import Backdrop
from mws.data.images import maps
from mws.data.tables.names import axis_of
from mws.data.writing import write_table
from mws.errors import InputError

_MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 0.001}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """What a study's inputs are, and all that reading did to them, which a model repeats for new examples.

    Attributes:
        kind: "table", "volume", "surface" or "matrix".
        size: the number of inputs.
        names: (size,) a table's input columns, or None. `titles` names the inputs of every kind.
        axis: (size,) wavelengths, where the names are such numbers.
        shape: the grid: (x, y, z), (vertices,) or (nodes, nodes). A table has None.
        affine: (4, 4) from voxels to places, as the files have it. `placement` is the one to draw with.
        kept: flat booleans over the source's columns or grid, in C order, true at the inputs. None is all.
        smooth: the FWHM of the smoothing, in mm.
        space_code: NIfTI's code for the space, such as 4 for MNI. It is 0 if no side is known.
        mirrored: the user says that `affine` swaps left and right.
        cifti: the XML that describes a CIFTI file's vertices and voxels.
        structure: a GIFTI file's anatomical structure.
        transposed: the training table had its examples as columns.
        unit: that of `affine`: "mm", "meter" or "micron".
        global_scaling: each image is scaled to a global mean of 100.
        lag: in seconds, where the examples are the events of 4-D runs; otherwise None.
        nodes: (nodes,) the names of a matrix's nodes.
        headers: (nodes,) what the matrices' files call them, by which new matrices are put in order.
        directed: the matrices are not symmetric, so both triangles are inputs.
        backdrop: the anatomy or the meshes that the maps are drawn on. It is not saved.
    """

    kind: str
    size: int
    names: np.ndarray | None = None
    axis: np.ndarray | None = None
    shape: tuple[int, ...] | None = None
    affine: np.ndarray | None = None
    kept: np.ndarray | None = None
    smooth: float | None = None
    space_code: int = 2
    mirrored: bool = False
    cifti: str | None = None
    structure: str | None = None
    transposed: bool = False
    unit: str = "mm"
    global_scaling: bool = False
    lag: float | None = None
    nodes: np.ndarray | None = None
    headers: np.ndarray | None = None
    directed: bool = False
    backdrop: Backdrop = dataclasses.field(default_factory=Backdrop)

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

    @functools.cached_property
    def indices(self) -> np.ndarray:
        """(size,) the inputs' places among the source's columns, or on its flat grid, from 0."""
        return np.arange(self.size) if self.kept is None else np.flatnonzero(self.kept)

    @property
    def titles(self) -> np.ndarray:
        """(size,) the inputs' names or, where they have none, their `indices`."""
        return self.titles_of(slice(None))

    def titles_of(self, columns: Any) -> np.ndarray:
        """Returns some of the `titles`. An edge is called after its two nodes."""
        if self.nodes is None:
            return (self.indices if self.names is None else self.names)[columns]
        starts, ends = self.nodes[self.cells(columns).T]
        return np.char.add(np.char.add(starts, " → " if self.directed else " – "), ends)

    def cells(self, columns: Any) -> np.ndarray:
        """Returns where the inputs `columns`, shape (...), are on the grid, as integers (..., axes)."""
        return np.stack(np.unravel_index(self.indices[columns], self.shape or ()), axis=-1)

    def positions(self, columns: Any) -> np.ndarray:
        """Returns the places (..., 3), in mm, of a volume's inputs `columns`, shape (...)."""
        cells = self.cells(columns)
        return cells @ self.placement[:3, : cells.shape[-1]].T + self.placement[:3, 3]

    def keeping(self, keep: np.ndarray) -> "Layout":
        """Returns the layout of the inputs where `keep`, shape (size,), is true."""
        kept = np.ones(self.size, bool) if self.kept is None else self.kept.copy()
        kept[kept] = keep
        names, axis = (None if values is None else values[keep] for values in (self.names, self.axis))
        return dataclasses.replace(self, size=int(keep.sum()), names=names, axis=axis, kept=kept)

    def to_volume(self, values: Any, fill: float = 0.0) -> np.ndarray:
        """Puts maps on the grid of the images or the matrices.

        Args:
            values: (..., size), a value for each input.
            fill: what to put outside the mask, or on a matrix's diagonal.

        Returns:
            (..., *shape). The edges of symmetric matrices fill both triangles.
        """
        values = np.asarray(values)
        if self.shape is None:
            raise InputError("These inputs came from a table, so they have no image grid.")
        grid = np.full((*values.shape[:-1], int(np.prod(self.shape))), fill, np.result_type(values, fill))
        grid[..., slice(None) if self.kept is None else self.kept] = values
        grid = grid.reshape(*values.shape[:-1], *self.shape)
        if self.kind == "matrix" and not self.directed:
            return np.where(np.tri(len(grid.T), dtype=bool), grid.swapaxes(-1, -2), grid)
        return grid

    def from_volume(self, grid: np.ndarray) -> np.ndarray:
        """Returns the values (size,) that a `grid` of the layout's `shape` has at the inputs."""
        return grid.ravel() if self.kept is None else grid.ravel()[self.kept]

    def write_map(self, values: Any, names: Sequence[str], path_stem: str | Path, fill: float = 0.0) -> Path:
        """Writes maps in the inputs' own format: CSV, NIfTI, CIFTI or GIFTI.

        Args:
            values: (maps, size).
            names: one for each map.
            path_stem: the file, without its suffix.
            fill: what to put outside the mask.

        Returns:
            The file's path. Several matrices stand one below the other, with their names in a first column.
        """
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
        if self.nodes is not None:
            return maps.write_matrices(grids, stem, names, self.nodes.tolist())
        if self.kind == "volume":
            return maps.write_nifti(grids, stem, self.placement / self.scale, self.space_code, self.unit)
        if self.cifti is not None:
            return maps.write_cifti(grids, stem, names, self.cifti)
        return maps.write_gifti(grids, stem, names, self.structure)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns arrays that need no pickle, for `layout_from_arrays`."""
        saved = (field.name for field in dataclasses.fields(self) if field.name != "backdrop")
        arrays = {name: np.asarray(value) for name in saved if (value := getattr(self, name)) is not None}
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
