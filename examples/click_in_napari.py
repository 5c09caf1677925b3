#!/usr/bin/env python3
"""Refine an R-Net's mask of a NIfTI scan by clicking in napari.

Select the layer `foreground` or `background`, and click on the scan. To undo a click, delete it.
"""

import argparse

import napari
import nibabel
import numpy as np
from napari.utils.notifications import show_warning

import ingot


def open_viewer(model: ingot.Model, path: str) -> napari.Viewer:
    scan = nibabel.Nifti1Image.from_filename(path)
    session = model.open_session(scan)
    voxels = np.asanyarray(scan.dataobj)

    # Every layer has the scan's own axes, so a point's coordinates are its voxel's indices.
    viewer = napari.Viewer(title=path)
    scale = np.linalg.norm(scan.affine[:3, :3], axis=0)
    channel_axis = 3 if voxels.ndim == 4 else None
    viewer.add_image(voxels, name="scan", scale=scale, channel_axis=channel_axis, rgb=False)
    mask = viewer.add_labels(np.asanyarray(session.refine().dataobj), name="mask", scale=scale)
    background, foreground = (
        viewer.add_points(name=name, ndim=3, scale=scale, size=3, face_color=colour)
        for name, colour in (("background", "red"), ("foreground", "lime"))
    )
    viewer.dims.order = (2, 1, 0)  # scroll through the slices

    def refine(event: "napari.utils.events.Event") -> None:
        if event.action in ("added", "changed", "removed"):
            try:
                mask.data = np.asanyarray(session.refine(foreground.data, background.data).dataobj)
            except ingot.InputError as error:  # such as a click outside the scan
                show_warning(str(error))

    for clicks in (background, foreground):
        clicks.mode = "add"
        clicks.events.data.connect(refine)
    return viewer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an R-Net's run folder or file")
    parser.add_argument("scan")
    arguments = parser.parse_args()
    open_viewer(ingot.load(arguments.model), arguments.scan)
    napari.run()


if __name__ == "__main__":
    main()
