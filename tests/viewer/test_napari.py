"""The napari example, clicked with Qt's own mouse events."""

import os
import runpy
import subprocess
from pathlib import Path

import nibabel
import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

import ingot

ROOT = Path(__file__).resolve().parents[2]
# The published optimizer takes thousands of steps to find anything.
QUICK = {
    "network.width": 8,
    "optimizer.method": "adam",
    "optimizer.learning_rate": 3e-3,
    "optimizer.weight_decay": 0,
    "schedule.curve": "cosine",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds `data`, and an `rnet` that has learnt enough to heed a click."""
    folder = tmp_path_factory.mktemp("viewer")
    subprocess.run([ROOT / "build/bin/ingot_phantoms", folder / "data"], check=True)
    common = {"data": folder / "data", "settings": QUICK, "cache": folder / "cache", "steps": 300}
    pnet = ingot.train("pnet", out=folder / "pnet", **common)
    assert ingot.train("rnet", out=folder / "rnet", pnet=pnet, **common).metrics["dice"] > 0.8
    return folder


def click(viewer, layer, voxel):
    viewer.layers.selection.active = layer
    world = layer.data_to_world(voxel)
    viewer.dims.set_point(2, world[2])
    canvas = viewer.window._qt_viewer.canvas.native
    shown = np.take(world, viewer.dims.displayed)
    down, across = (shown - viewer.camera.center[1:]) * viewer.camera.zoom
    at = QPoint(round(canvas.width() / 2 + across), round(canvas.height() / 2 + down))
    QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=at)
    QTest.qWait(300)
    np.testing.assert_allclose(layer.data[-1], voxel, atol=0.5)


def test_the_mask_follows_each_click(folder):
    path = str(min((folder / "data/imagesTs").iterdir()))
    model = ingot.load(folder / "rnet")
    viewer = runpy.run_path(str(ROOT / "examples/click_in_napari.py"))["open_viewer"](model, path)
    QTest.qWait(500)
    mask, foreground, background = (
        viewer.layers[name] for name in ("mask", "foreground", "background")
    )
    session, masks = model.open_session(nibabel.load(path)), [mask.data]
    inside = np.argwhere(mask.data).mean(axis=0).round()
    for layer, voxel in ((foreground, [*(inside[:2] + 7), inside[2]]), (background, inside)):
        click(viewer, layer, voxel)
        wanted = session.refine(foreground.data, background.data)
        np.testing.assert_array_equal(mask.data, wanted.dataobj)
        assert (mask.data != masks[-1]).any()
        masks.append(mask.data)
    shown = viewer.screenshot(flash=False)
    mask.visible = False
    assert (viewer.screenshot(flash=False) != shown).mean() > 0.02
    mask.visible = True
    viewer.screenshot(
        os.fspath(ROOT / "build/viewer/screenshot.png"), canvas_only=False, flash=False
    )

    background.selected_data = {0}
    background.remove_selected()
    np.testing.assert_array_equal(mask.data, masks[1])
    viewer.close()
