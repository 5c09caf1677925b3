"""Checks that a GPU gives the right results."""

import os
import re
import statistics

from checks.context import Context, FailedError, SkippedError

# unet-tiny on a few voxels, which the emulated GPU gets through in seconds.
TINY = "--set plan.patch=[8,8,8] --set plan.spacing=[6,6,6] --set plan.features=[8,16]"
TINY += " --set prediction.mirror=false --set validation_batches=1"


def tiny_run(context: Context, data: str, steps: int) -> str:
    flags = f"--data {data} --steps {steps} --set run.log_every=1 {context.sized('', TINY)}"
    return f"ingot train unet-tiny {flags}"


def selftest(context: Context) -> None:
    context.run(f"ingot selftest --devices 0 {context.sized('', '--deterministic')}")


def tests(suites: str, small_suites: str, context: Context, under: str = "") -> None:
    """GoogleTest passes if it skips every test, as it does with no GPU."""
    chosen = context.sized(suites, small_suites)
    output = context.run(f"{under} ingot_tests --gtest_brief=1 --gtest_filter={chosen}")
    context.metrics["passed"] = sum(map(int, re.findall(r"PASSED  \] (\d+)", output)))
    if context.metrics["passed"] == 0:
        raise FailedError("no test ran: the tests found no GPU")


def sanitized_tests(suites: str, small_suites: str, context: Context) -> None:
    context.need_program("compute-sanitizer")
    tests(suites, small_suites, context, under="compute-sanitizer --error-exitcode 1")


def hippocampus(context: Context) -> None:
    data = context.phantoms() if context.small else context.data("hippocampus")
    full = f"ingot train unet --data {data} --steps 2000 --set batch_size=9"
    context.run(f"{context.sized(full, tiny_run(context, data, 2))} --out run --devices 0")
    scan = min((context.folder / data.strip("'") / "imagesTr").glob("[!.]*"))
    context.run(f"ingot predict run '{scan}' --out masks --devices 0")
    dice = context.json_from(f"ingot evaluate run --data {data} --split val --devices 0 --json")
    log = context.log_of("run")
    for name in ("steps_per_second", "data_share"):
        context.metrics[name] = statistics.median(record[name] for record in log)
    context.metrics["dice"] = dice["dice"]
    if dice["dice"] < context.sized(0.86, 0):
        raise FailedError(f"the held-out Dice is {dice['dice']:.3f}, which is under 0.86")


def ranks_match_one(context: Context, command_for: dict[str, str]) -> None:
    """Each command runs `{train}` on several ranks, and must match one rank's float32 losses."""
    train = tiny_run(context, context.phantoms(), context.sized(10, 3))
    train += " --set batch_size=4 --set run.precision=float32 --deterministic --out"
    context.run(f"{train} one --devices 0")
    wanted = [record["loss"] for record in context.log_of("one")]
    for name, command in command_for.items():
        context.run(command.format(train=f"{train} {name}"))
        losses = [record["loss"] for record in context.log_of(name)]
        error = max(abs(a - b) for a, b in zip(losses, wanted, strict=True))
        context.metrics[name] = error
        if error > 1e-3:
            raise FailedError(f"with {name}, a loss differs from one rank's by {error:.2g}")


def two_ranks_through_the_host(context: Context) -> None:
    ranks_match_one(context, {"host": "{train} --devices 0,0"})


def two_ranks_through_nccl(context: Context) -> None:
    """NCCL takes two processes on one GPU only if they seem to be on different hosts."""
    context.need_program("mpirun")
    if context.small:
        raise SkippedError("the emulated NCCL joins only the threads of one process")
    each = "-np 1 -x NCCL_SOCKET_IFNAME=lo -x NCCL_HOSTID=rank{} {{train}} --devices 0"
    each += " --set run.transport=nccl"
    start = "mpirun --oversubscribe --bind-to none" + " --allow-run-as-root" * (os.getuid() == 0)
    ranks_match_one(context, {"nccl": f"{start} {each.format(0)} : {each.format(1)}"})


def several_gpus(context: Context) -> None:
    probe = "ingot bench unet-tiny --shape 1,1,8,8,8 --steps 1 --devices all --json"
    if context.json_from(probe)["ranks"] < 2:
        raise SkippedError("it needs two GPUs")
    whole = "{train} --devices 0,1 --set run.collectives_in_graphs="
    ranks_match_one(context, {"in_graphs": whole + "true", "between_graphs": whole + "false"})
    if not context.small:
        context.run("ingot_all_reduce_bench --devices all")


def resume_after_kill(context: Context) -> None:
    train = tiny_run(context, context.phantoms(), context.sized(1500, 40))
    train += " --devices 0 --deterministic --set run.checkpoint_seconds=1 --out"
    context.run(f"{train} unbroken")
    context.run(f"{train} killed", until=(context.folder / "killed/last.safetensors").exists)
    context.metrics["killed_at_step"] = len(context.log_of("killed"))
    if (context.folder / "killed/model.safetensors").exists():
        raise FailedError("the run ended before it could be killed")
    context.run(f"{train} killed --resume")
    models = [context.folder / run / "model.safetensors" for run in ("unbroken", "killed")]
    if models[0].read_bytes() != models[1].read_bytes():
        raise FailedError("the resumed run's model differs from the unbroken one's")
