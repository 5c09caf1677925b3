"""Every check, the most valuable first: correctness, then training, speed and the rest."""

from functools import partial

from checks import correctness, speed
from checks.context import Check
from workloads import FOR_GPU

KERNELS = "Ops.*/gpu_*:*Convolutions.*/gpu_*:StepsOnAGpu.*/gpu_*"
ORACLES = "*Oracle.*/gpu_*"
# The GoogleTest filter of each group, and the narrower filter that --small uses.
TESTS = {
    "kernels": (KERNELS, "HopperConvolutions.Find*/gpu_*"),
    "oracles": (ORACLES, "UnetOracle.*/gpu_f32"),
    "others": (f"*/gpu_*-{KERNELS}:{ORACLES}", "Blocks.*/gpu_*"),
}
KERNEL_ROWS = {
    "wide": "'(unet|phtrans)/conv'",
    "deepigeos": "'pnet/|rnet/'",
    "star": "star/",
    "phtrans": "phtrans/",
    "monouni-diffusion": "'monouni/|diffusion/'",
    "batch-norm": "batch_norm",
}
# Each recipe's data, under --data, and its flags.
TRAININGS = {
    "star": ("faces/lfpw", "--batch_size 32"),
    "unet": ("hippocampus", "--set batch_size=9"),
    "pnet": ("hippocampus", ""),
    "phtrans-coarse": ("hippocampus", ""),
    "monouni": ("kitti", ""),
    "anime-diffusion": ("faces/lfpw", "--set batch_size=8"),
}

CHECKS = [
    Check("selftest", "Each family against the CPU", 120, correctness.selftest),
    *(
        Check(f"tests/{name}", "The tests on a GPU", 120, partial(correctness.tests, *filters))
        for name, filters in TESTS.items()
    ),
    Check("hippocampus", "The U-Net learns real scans", 120, correctness.hippocampus),
    *(
        Check(f"step/{name}", "Its time, memory and profile", 30, partial(speed.profile, name))
        for name in FOR_GPU
    ),
    Check("ranks/nccl", "Two processes match one", 60, correctness.two_ranks_through_nccl),
    Check("ranks/host", "Two threads match one", 20, correctness.two_ranks_through_the_host),
    *(
        Check(
            f"pytorch/{name}", "The aims, beside the twin", 300, partial(speed.beside_pytorch, name)
        )
        for name in FOR_GPU
    ),
    Check("pace", "The first step, and a real run's rate on two cores", 120, speed.pace),
    Check("resume", "The same bits after SIGKILL", 60, correctness.resume_after_kill),
    *(
        Check(f"sanitizer/{name}", "No memory error", 400, partial(correctness.sanitized_tests, *f))
        for name, f in TESTS.items()
    ),
    Check("latency", "A click, and the U-Net's prediction beside the twin's", 300, speed.latency),
    *(
        Check(
            f"kernels/{name}", "Single layers, checked and timed", 200, partial(speed.kernels, rows)
        )
        for name, rows in KERNEL_ROWS.items()
    ),
    Check("finetuning", "The largest graph is recorded", 60, speed.finetuning),
    Check("phtrans-prediction", "A CT of 512 x 512 x 300", 60, speed.phtrans_prediction),
    Check("side-queue", "What it gains, and its best limit", 90, speed.side_stream),
    Check("ranks/overhead", "What NCCL costs one rank", 30, speed.nccl_with_one_rank),
    *(
        Check(f"data/{name}", "The time on batches", 60, partial(speed.data_share, name, *how))
        for name, how in TRAININGS.items()
    ),
    Check("ranks/gpus", "Two GPUs match one, and the rate of sums", 60, correctness.several_gpus),
]
