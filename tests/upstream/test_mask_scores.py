"""`ingot evaluate --masks` against nnU-Net's evaluator and PI-CAI's, on real labels."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from conftest import ingot
from picai_eval.eval import evaluate_case
from scipy import ndimage

SOURCES = {
    "hippocampus": "hippocampus/labelsTr/hippocampus_0[01]*.nii.gz",
    "abdomen": "abdomen/ct_labels.nii.gz",
    "tumour": "brain_tumour/labelsTr/*.nii.gz",
}


def second_reading(labels, seed):
    """Shifts the labels, cuts them into pieces, and adds false lesions."""
    random = np.random.default_rng(seed)
    mask = np.roll(labels, random.integers(-1, 2, 3), (0, 1, 2))
    noise = ndimage.gaussian_filter(random.normal(size=labels.shape), 1.5)
    mask[noise > np.quantile(noise, 0.6)] = 0
    pieces, count = ndimage.label(noise < np.quantile(noise, 0.002))
    return np.where(pieces, random.choice(np.unique(labels), count + 1)[pieces], mask)


@pytest.fixture(scope="module", params=SOURCES)
def scored(request, tmp_path_factory):
    if "INGOT_DATA_DIR" not in os.environ:
        pytest.skip("INGOT_DATA_DIR is not set")
    folder = tmp_path_factory.mktemp(request.param)
    pairs = {}
    for part in ("labels", "masks"):
        (folder / part).mkdir()
    sources = sorted(Path(os.environ["INGOT_DATA_DIR"]).glob(SOURCES[request.param]))
    for seed, source in enumerate(sources):
        image = sitk.ReadImage(source)
        labels = sitk.GetArrayFromImage(image).astype(np.uint8)
        pairs[f"c{seed}"] = labels, second_reading(labels, seed).astype(np.uint8)
        for part, array in zip(("labels", "masks"), pairs[f"c{seed}"], strict=True):
            written = sitk.GetImageFromArray(array)
            written.CopyInformation(image)
            sitk.WriteImage(written, folder / part / f"c{seed}.nii.gz")
    places = ["--masks", folder / "masks", "--labels", folder / "labels"]
    return folder, pairs, json.loads(ingot("evaluate", *places, "--json"))


def test_overlaps_are_nnunets(scored):
    folder, _, ours = scored
    program = Path(sys.executable).with_name("nnUNetv2_evaluate_simple")
    places = [folder / "labels", folder / "masks", "-o", folder / "summary.json"]
    subprocess.run([program, *places, "-np", "1", "-l", *ours["classes"]], check=True)
    theirs = json.loads((folder / "summary.json").read_text())
    print(f"\nFIGURES Dice {ours['dice']!r}, nnU-Net's {theirs['foreground_mean']['Dice']!r}")
    assert ours["dice"] == pytest.approx(theirs["foreground_mean"]["Dice"], abs=1e-12)
    assert ours["iou"] == pytest.approx(theirs["foreground_mean"]["IoU"], abs=1e-12)
    cases = {case["name"]: case["classes"] for case in ours["cases"]}
    assert len(cases) == len(theirs["metric_per_case"])
    for case in theirs["metric_per_case"]:
        own = cases[Path(case["reference_file"]).name.removesuffix(".nii.gz")]
        for value, metrics in case["metrics"].items():
            counts = [own[value][key] for key in ("tp", "fp", "fn")]
            assert counts == [metrics[key] for key in ("TP", "FP", "FN")]


def test_lesions_are_picais(scored):
    _, pairs, ours = scored
    totals = np.zeros(3, int)
    for value, scores in ours["classes"].items():
        lesions = [
            lesion
            for labels, mask in pairs.values()
            for lesion in evaluate_case(
                (mask == int(value)).astype(np.float32),
                labels == int(value),
                allow_unmatched_candidates_with_minimal_overlap=False,
            )[0]
        ]
        kinds = [(bool(is_real), confidence > 0) for is_real, confidence, _ in lesions]
        tp, fp, fn = map(kinds.count, [(True, True), (False, True), (True, False)])
        assert [scores[f"lesion_{key}"] for key in ("tp", "fp", "fn")] == [tp, fp, fn], value
        assert scores["lesion_f1"] == pytest.approx(2 * tp / (2 * tp + fp + fn))
        totals += tp, fp, fn
    print("\nFIGURES lesions found, false and missed:", totals)
    assert totals[:2].all()
