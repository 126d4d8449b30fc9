"""Writes (maps, *grid) values as a file. Each writer adds its suffix to `stem`, and returns the path."""

from pathlib import Path

import numpy as np

from mws.data.images.surfaces import brain_axis
from mws.data.writing import as_text, csv_rows

_NIFTI1_LONGEST_SIDE = 32767


def write_nifti(grids: np.ndarray, stem: Path, affine: np.ndarray, space_code: int, unit: str) -> Path:
    import nibabel
    from isal import igzip

    data = grids[0] if len(grids) == 1 else np.moveaxis(grids, 0, -1)
    image_type = nibabel.Nifti1Image if max(data.shape) <= _NIFTI1_LONGEST_SIDE else nibabel.Nifti2Image
    # Given an affine, nibabel would mark the map as oriented, whatever the code.
    image = image_type(data, None)
    image.header.set_qform(affine if np.linalg.det(affine) else None, 0)
    if np.allclose(image.header.get_qform(), affine, atol=1e-4):  # it cannot hold a shear
        image.header["qform_code"] = space_code
    image.header.set_sform(affine, space_code)
    image.header.set_xyzt_units(unit)
    path = Path(f"{stem}.nii.gz")
    path.write_bytes(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
    return path


def write_matrices(grids: np.ndarray, stem: Path, names: list[str], nodes: list[str]) -> Path:
    several, nodes = len(grids) > 1, list(map(as_text, nodes))
    numbers = " ".join(["%.7g"] * len(nodes))  # a row at a time is several times faster than a cell
    with csv_rows(path := Path(f"{stem}.csv")) as write:
        write([*["map"] * several, "node", *nodes])
        for name, grid in zip(names, grids, strict=True):
            for node, row in zip(nodes, grid.tolist(), strict=True):
                write(
                    [*[as_text(name)] * several, node, *(numbers % tuple(row)).replace("nan", "").split(" ")]
                )
    return path


def write_cifti(grids: np.ndarray, stem: Path, names: list[str], xml: str) -> Path:
    from nibabel import cifti2

    brain = brain_axis(xml)
    parcels = isinstance(brain, cifti2.ParcelsAxis)
    image = cifti2.Cifti2Image(grids, (cifti2.ScalarAxis(names), brain))
    image.nifti_header.set_intent("ConnParcelScalr" if parcels else "ConnDenseScalar")
    image.to_filename(path := Path(f"{stem}.{'pscalar' if parcels else 'dscalar'}.nii"))
    return path


def write_gifti(grids: np.ndarray, stem: Path, names: list[str], structure: str | None) -> Path:
    from nibabel import gifti

    arrays = [
        gifti.GiftiDataArray(grid, meta={"Name": name}) for grid, name in zip(grids, names, strict=True)
    ]
    meta = gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
    gifti.GiftiImage(darrays=arrays, meta=meta).to_filename(path := Path(f"{stem}.func.gii"))
    return path
