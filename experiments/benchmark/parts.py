"""Signatures, regions and the searchlight."""

import functools
import statistics
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import nibabel
import numpy as np
from nilearn.decoding import SearchLight
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut

import mws
from experiments.benchmark.case import Case
from experiments.benchmark.processes import run_mws
from experiments.benchmark.scale import MOST_BYTES
from experiments.benchmark.studies import factor_study, scan_shape
from mws.data.phantom import pet_phantom, write_phantom

_RADIUS_MM, _REGIONS, _MOST_ADDED_SECONDS = 6, 400, 15


def cases(folder: Path, quick: bool) -> Iterator[Case]:
    table = write_phantom(pet_phantom(shape=scan_shape(quick)), folder / "scans")
    mask = table.with_name("mask.nii.gz")
    study = [table, "--images=file", "--target=rate", "--groups=subject", "--mask", mask]
    fit = functools.partial(
        run_mws, "fit", *study, "--out", folder / "run", "--overwrite", cache=folder / "cache"
    )
    data = mws.read(table, images="file", target="rate", groups="subject", mask=mask)
    yield _searchlight(data, functools.partial(fit, f"--searchlight={_RADIUS_MM}"), 20 if quick else 1500)

    size = data.layout.size
    regions = data.layout.to_volume(1 + np.arange(size) * min(_REGIONS, size // 4) // size).astype(np.int16)
    nibabel.Nifti1Image(regions, data.layout.affine).to_filename(folder / "atlas.nii.gz")
    with_parts = functools.partial(fit, "--parts", folder / "atlas.nii.gz")

    def adds_little() -> bool:
        ours, plain = (statistics.median(timeit.repeat(job, number=1, repeat=3)) for job in (with_parts, fit))
        return ours - plain <= _MOST_ADDED_SECONDS

    name = f"mws fit on 64 scans with {regions.max()} regions and 1,000 permutations"
    condition = f"adds at most {_MOST_ADDED_SECONDS} s", adds_little
    yield Case(name, with_parts, fit, "the same without regions", condition=condition)

    x, y = factor_study(*((30, 50) if quick else (100, 20_000)))
    signature, default = (functools.partial(mws.fit, x, y, keep=keep) for keep in (10, None))
    yield Case(
        f"fit with keep=10, {len(x)} × {x.shape[1]:,}", signature, default, "the default fit", target=1
    )


def _searchlight(data: mws.Dataset, fit: Callable[[], object], peer_spheres: int) -> Case:
    """Our side is the whole command. nilearn scores some spheres, spread over the brain, and is scaled up."""
    layout, centres = data.layout, np.zeros(data.layout.size)
    centres[np.linspace(0, layout.size - 1, peer_spheres).astype(int)] = 1

    def image(values: np.ndarray) -> nibabel.Nifti1Image:
        return nibabel.Nifti1Image(values, layout.affine)

    scans = image(np.stack([layout.to_volume(row) for row in np.asarray(data.x)], axis=-1))
    masks = (image(layout.to_volume(values).astype(np.int8)) for values in (np.ones(layout.size), centres))
    peer = SearchLight(*masks, _RADIUS_MM, estimator=Ridge(), n_jobs=-1, scoring="r2", cv=LeaveOneGroupOut())
    return Case(
        f"mws fit with a {_RADIUS_MM} mm searchlight, 64 scans of {layout.size:,} voxels",
        fit,
        lambda: peer.fit(scans, data.y, groups=data.groups),
        f"nilearn's SearchLight with ridge, scaled up from {peer_spheres:,} spheres",
        target=100,
        peer_units=peer_spheres / layout.size,
        repeats=1,
        most_bytes=MOST_BYTES,
    )
