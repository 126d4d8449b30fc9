"""Whether volumes are in MNI space, and the anatomy to draw them over."""

import dataclasses
import functools
import importlib.util
from pathlib import Path

import numpy as np

from mws.data.backdrop import Anatomy, Backdrop
from mws.data.images.scans import files_of, open_one
from mws.data.layout import Layout
from mws.data.options import ReadOptions
from mws.errors import InputError

_MNI = 4  # NIfTI's code
# The first and last voxel centres, in mm, of the grids of FSL, of SPM (two) and of ICBM 2009a and 2009c.
_STANDARD_BOXES = np.array(
    [
        [(-90, -126, -72), (90, 90, 108)],
        [(-78, -112, -70), (78, 76, 85)],
        [(-78, -112, -50), (78, 76, 85)],
        [(-98, -134, -72), (98, 98, 116)],
        [(-96, -132, -78), (96, 96, 114)],
    ]
)
_BRAIN_BOX = np.array([(-72, -107, -72), (72, 73, 82)])  # of the template
_OUTLINE_SLACK_MM = 12
_LARGEST_BRAIN_MM3 = 2.4e6  # the template's is 1.9 litres, and the box around it 4
_SAMPLED_VOXELS = 20_000


def bundled(name: str) -> Path:
    """Returns one of the files that come with nilearn, which takes seconds to import."""
    package = importlib.util.find_spec("nilearn")
    if package is None or not (path := Path(str(package.origin)).parent / "datasets/data" / name).is_file():
        raise InputError(f"Brain figures need nilearn's file {name}. Run: pip install --upgrade nilearn")
    return path


@functools.cache
def template() -> Anatomy:
    """The symmetric ICBM 152 (2009a) brain of Fonov et al. (2011), at 1 mm."""
    scan, values = open_one(bundled("mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"), "template")
    return Anatomy.of("the MNI152 template", values, scan.grid.placement)


def with_anatomy(layout: Layout, options: ReadOptions, notes: list[str]) -> Layout:
    """Returns the layout of a volume with its backdrop."""
    evidence = None if options.space else _evidence_of_mni(layout)
    brain = template() if evidence or options.space == "mni" else None
    remark = f"MNI space was assumed, because {evidence}. If it is not, pass --space native." * bool(evidence)
    notes += [remark] * bool(remark)
    backdrop = Backdrop(brain or layout.backdrop.anatomy, brain=brain, remark=remark)
    if options.space == "mni" and _share_inside(layout, template()) < 0.2:
        raise InputError(
            "--space is 'mni', but the images' coordinates put them outside the template's brain. Drop it, "
            "or correct their origin."
        )
    if options.anatomy is not None:
        scan, values = open_one(options.anatomy, "anatomy")
        # A file that states no sides is taken to be stored as the images are.
        grid = dataclasses.replace(scan.grid, mirrored=layout.mirrored and not scan.grid.space_code)
        anatomy = None if grid.affine is None else Anatomy.of("the given anatomy", values, grid.placement)
        if anatomy is None or not np.linalg.det(anatomy.affine) or _share_inside(layout, anatomy) < 0.2:
            raise InputError(
                f"The anatomy {scan.name} barely overlaps the images. Give a volume that is registered to "
                "them."
            )
        notes.append(
            f"The report and the viewer show {scan.name}. If it is one person's, share them as such."
        )
        backdrop = backdrop._replace(anatomy=anatomy._replace(personal=True), files=tuple(files_of([scan])))
    named = options.space == "mni" and layout.space_code  # naming the space does not say which side is left
    return dataclasses.replace(layout, backdrop=backdrop, space_code=_MNI if named else layout.space_code)


def _evidence_of_mni(layout: Layout) -> str | None:
    if not layout.space_code:
        return None
    assert layout.shape is not None
    corners = np.array([(0, 0, 0), np.subtract(layout.shape, 1)]) @ layout.placement[:3, :3].T
    box = np.sort(corners + layout.placement[:3, 3], axis=0)
    if layout.space_code == _MNI and _share_inside(layout, template()) >= 0.2:
        return "the images' headers say so"
    if (np.abs(_STANDARD_BOXES - box) <= layout.voxel_sizes.max()).all(axis=(1, 2)).any():
        return "the images' headers describe one of its standard grids"
    places = _sampled_places(layout)
    misfit = np.abs([places.min(axis=0), places.max(axis=0)] - _BRAIN_BOX)
    misfit[0, 2] = 0  # many studies leave out the cerebellum
    if misfit.max() <= _OUTLINE_SLACK_MM and layout.size * layout.voxel_mm3 < _LARGEST_BRAIN_MM3:
        return "the mask has the outline of its template" if _share_inside(layout, template()) > 0.8 else None
    return None


def _sampled_places(layout: Layout) -> np.ndarray:
    return layout.positions(np.random.default_rng(0).integers(layout.size, size=_SAMPLED_VOXELS))


def _share_inside(layout: Layout, anatomy: Anatomy) -> float:
    """Returns the share of the inputs, or of the anatomy if that is smaller, that lies in the other."""
    voxels = np.rint(
        np.c_[_sampled_places(layout), np.ones(_SAMPLED_VOXELS)] @ np.linalg.inv(anatomy.affine).T
    )
    voxels = voxels[((voxels[:, :3] >= 0) & (voxels[:, :3] < anatomy.greys.shape)).all(axis=1), :3]
    shared = np.count_nonzero(anatomy.greys[tuple(voxels.astype(int).T)]) / _SAMPLED_VOXELS
    theirs = np.count_nonzero(anatomy.greys) * abs(np.linalg.det(anatomy.affine))
    return shared and float(shared * max(1, layout.size * layout.voxel_mm3 / theirs))
