"""Writes one value per input in the format that the inputs came in."""

from pathlib import Path
from typing import Any

import numpy as np

from mws.data.layout import Layout
from mws.data.writing import write_table

_NIFTI1_LONGEST_SIDE = 32767


def write_map(layout: Layout, values: np.ndarray, names: list[str], stem: Path, fill: float) -> Path:
    """Writes (k, inputs) values to `stem` plus the format's suffix."""
    if values.shape != (len(names), layout.size):
        raise ValueError(f"Expected {len(names)} maps of {layout.size} inputs, not shape {values.shape}.")
    stem.parent.mkdir(parents=True, exist_ok=True)
    if layout.kind == "table":
        return _write_csv(layout, values, names, stem)
    grids = layout.to_volume(values.astype(np.float32), fill)
    if layout.kind == "volume":
        return _write_nifti(layout, grids, stem)
    return (_write_gifti if layout.cifti is None else _write_cifti)(layout, grids, names, stem)


def _write_csv(layout: Layout, values: np.ndarray, names: list[str], stem: Path) -> Path:
    inputs = layout.names
    if inputs is None:
        inputs = np.arange(layout.size) if layout.kept is None else np.flatnonzero(layout.kept)
    key = "input"
    while key in names:
        key += "_"
    path = Path(f"{stem}.csv")
    write_table(path, {key: inputs, **dict(zip(names, values, strict=True))})
    return path


def _write_nifti(layout: Layout, grids: np.ndarray, stem: Path) -> Path:
    import nibabel
    from isal import igzip

    data = grids[0] if len(grids) == 1 else np.moveaxis(grids, 0, -1)
    image_type = nibabel.Nifti1Image if max(data.shape) <= _NIFTI1_LONGEST_SIDE else nibabel.Nifti2Image
    # Given an affine, nibabel would mark the map as oriented, whatever the code.
    image = image_type(data, None)
    image.header.set_qform(layout.placement if np.linalg.det(layout.placement) else None, 0)
    image.header.set_sform(layout.placement, layout.space_code)
    image.header.set_xyzt_units("mm")
    path = Path(f"{stem}.nii.gz")
    path.write_bytes(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
    return path


def _write_cifti(layout: Layout, grids: np.ndarray, names: list[str], stem: Path) -> Path:
    from nibabel import cifti2

    from mws.data.scans import brain_axis

    brain: Any = brain_axis(layout)
    path = Path(f"{stem}.{'pscalar' if isinstance(brain, cifti2.ParcelsAxis) else 'dscalar'}.nii")
    image = cifti2.Cifti2Image(grids, (cifti2.ScalarAxis(names), brain))
    image.nifti_header.set_intent("ConnParcelScalr" if "pscalar" in path.name else "ConnDenseScalar")
    image.to_filename(path)
    return path


def _write_gifti(layout: Layout, grids: np.ndarray, names: list[str], stem: Path) -> Path:
    from nibabel import gifti

    arrays = [
        gifti.GiftiDataArray(grid, meta={"Name": name}) for grid, name in zip(grids, names, strict=True)
    ]
    meta = gifti.GiftiMetaData({"AnatomicalStructurePrimary": layout.structure} if layout.structure else {})
    path = Path(f"{stem}.func.gii")
    gifti.GiftiImage(darrays=arrays, meta=meta).to_filename(path)
    return path
