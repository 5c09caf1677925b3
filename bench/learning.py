"""Train `unet` and nnU-Net on the Decathlon's hippocampus, with one plan, fold and schedule."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from results import ROOT

DATASET = "Dataset004_Hippocampus"
STEPS_PER_EPOCH = 50
BATCH = 2


def link_as_nnunet(data: Path, raw: Path) -> None:
    """Both programs read this copy. It has no file of splits, so each makes nnU-Net's folds."""
    labels = sorted((data / "labelsTr").glob("[!.]*.nii.gz"))
    for part in ("imagesTr", "labelsTr"):
        (raw / part).mkdir(parents=True)
    for label in labels:
        (raw / "labelsTr" / label.name).symlink_to(label)
        image = raw / "imagesTr" / label.name.replace(".nii", "_0000.nii")
        image.symlink_to(data / "imagesTr" / label.name)
    dataset = {
        "channel_names": {"0": "MRI"},
        "labels": {"background": 0, "Anterior": 1, "Posterior": 2},
        "numTraining": len(labels),
        "file_ending": ".nii.gz",
    }
    (raw / "dataset.json").write_text(json.dumps(dataset))


def train_nnunet(folder: Path, epochs: int, threads: int) -> dict[str, float]:
    """Returns each held-out case's Dice. Augmentation runs in the training process, as Ingot's."""
    for name in ("raw", "preprocessed", "results"):
        os.environ[f"nnUNet_{name}"] = str(folder / name)
    os.environ["nnUNet_def_n_proc"] = str(threads)  # noqa: SIM112
    import torch
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.run.run_training import get_trainer_from_args

    planning.extract_fingerprint_dataset(4, num_processes=threads, verbose=False)
    plans, _ = planning.plan_experiment_dataset(4)
    plans["configurations"]["3d_fullres"]["batch_size"] = BATCH
    (folder / "preprocessed" / DATASET / "nnUNetPlans.json").write_text(json.dumps(plans))
    planning.preprocess_dataset(4, configurations=["3d_fullres"], num_processes=[threads])

    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112 (the planner fails with this)
    torch.set_num_threads(threads)
    trainer = get_trainer_from_args(DATASET, "3d_fullres", 0, device=torch.device("cpu"))
    trainer.num_epochs, trainer.num_iterations_per_epoch = epochs, STEPS_PER_EPOCH
    trainer.num_val_iterations_per_epoch = 1
    trainer.run_training()
    trainer.perform_actual_validation()
    return dice_by_case(Path(trainer.output_folder))


def train_ingot(folder: Path, epochs: int, threads: int) -> dict[str, float]:
    settings = {
        "steps": epochs * STEPS_PER_EPOCH,
        "steps_per_epoch": STEPS_PER_EPOCH,
        "schedule.levels": epochs,
        "validation_batches": 1,
        "batch_size": BATCH,
        "run.threads": threads,
    }
    data = folder / "raw" / DATASET
    places = [f"--data={data}", f"--out={folder / 'run'}", f"--cache={folder / 'cache'}"]
    flags = ["--devices=cpu", *(f"--set={key}={value}" for key, value in settings.items())]
    subprocess.run([ROOT / "build/bin/ingot", "train", "unet", *places, *flags], check=True)
    return dice_by_case(folder / "run")


def dice_by_case(run: Path) -> dict[str, float]:
    cases = json.loads((run / "validation/summary.json").read_text())["metric_per_case"]
    return {
        Path(case["reference_file"]).name: sum(m["Dice"] for m in case["metrics"].values()) / 2
        for case in cases
    }


def main() -> None:
    trainers = {"ingot": train_ingot, "nnunet": train_nnunet}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder Task04_Hippocampus")
    parser.add_argument("--epochs", type=int, default=20, help=f"of {STEPS_PER_EPOCH} steps")
    parser.add_argument("--programs", nargs="+", choices=trainers, default=list(trainers))
    arguments = parser.parse_args()
    threads = len(os.sched_getaffinity(0))
    results = {}
    for name in arguments.programs:
        with tempfile.TemporaryDirectory() as folder:
            link_as_nnunet(arguments.data.resolve(), Path(folder, "raw", DATASET))
            start = time.perf_counter()
            dice = trainers[name](Path(folder), arguments.epochs, threads)
            results[name] = {
                "dice": sum(dice.values()) / len(dice),
                "seconds": time.perf_counter() - start,
                "threads": threads,
                "cases": dice,
            }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
