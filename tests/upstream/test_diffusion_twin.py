"""AnimeDiffusion's twin computes what upstream does, and Ingot what the twin does."""

import json

import numpy as np
import pytest
import torch
from conftest import ROOT, bits, convert, ingot, run
from oracles import Oracle
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file

from twins.diffusion import Diffusion, random_batch

NOISE = {"steps": 1000, "first_beta": 1e-6, "last_beta": 1e-2}
SHIPPED = {"size": 256, "width": 64, "multipliers": [1, 2, 4, 8], "blocks": 2}
SHIPPED |= {"heads": 4, "groups": 32, "cbam": False}
# A norm with one channel in a group would cancel the time, so two levels have more.
TINY = SHIPPED | {"size": 16, "width": 32, "multipliers": [1, 3, 2], "heads": 2, "cbam": True}


def random_twin(shape, noise=NOISE, stock_norm=True):
    """No norm is left at 1 and 0, where a mix-up would not show."""
    torch.manual_seed(0)
    twin = Diffusion(shape, noise, stock_norm)
    with torch.no_grad():
        for parameter in twin.parameters():
            if parameter.ndim == 1:
                parameter += 0.2 * torch.randn_like(parameter)
    return twin.to(memory_format=torch.channels_last)


def converted(twin, shape, folder):
    torch.save(twin.state_dict(), folder / "trained.model.pth")
    options = ["--size", shape["size"], "--heads", shape["heads"]]
    return convert(folder / "trained.model.pth", folder / "model.safetensors", *options)


def test_one_step_matches_the_oracle():
    oracle = Oracle("anime-diffusion")
    twin = Diffusion(SHIPPED, NOISE, stock_norm=False).double()
    twin.load_state_dict(twin.state_dict() | oracle.tensors("parameters"))
    twin.to(memory_format=torch.channels_last)
    outputs = {}
    unet = twin.denoise_fn
    unet.register_forward_hook(lambda _, x, y: outputs.update(input=x[0], noise_prediction=y))
    unet.bottom_block.register_forward_hook(lambda _, x, y: outputs.update(bottom=y))
    batch = oracle.tensors("inputs")
    loss = twin.loss(batch | {"t": batch["t"].long()})
    loss.backward()

    gradients = {name: p.grad for name, p in twin.named_parameters()}
    assert gradients.keys() == oracle["gradients"].keys()
    assert outputs.keys() == oracle["outputs"].keys()
    # Even in float64, upstream has the schedule and the time's angles in float32.
    assert loss.item() == pytest.approx(oracle["loss"], rel=1e-6)
    assert oracle.worst_error("outputs", outputs) < 3e-5
    assert oracle.worst_error("gradients", gradients, oracle["gradient_floor"]) < 3e-5


def test_both_norms_give_the_same_step():
    shape = TINY | {"width": 16, "groups": 4, "blocks": 1}
    twins = [random_twin(shape, stock_norm=stock).double() for stock in (True, False)]
    batch = random_batch(twins[0], 2, 8, 12)
    batch = {name: x if name == "t" else x.double() for name, x in batch.items()}
    gradients = [torch.autograd.grad(twin.loss(batch), list(twin.parameters())) for twin in twins]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("changes", "noise"),
    [
        ({"blocks": 1}, NOISE),
        ({"blocks": 3, "cbam": False}, {"steps": 10_000, "first_beta": 1e-6, "last_beta": 0.02}),
        ({"multipliers": [1]}, {"steps": 2, "first_beta": 1.25e-5, "last_beta": 1.9e-3}),
    ],
)
def test_the_converter_reads_the_twin_and_gives_it_back(tmp_path, changes, noise):
    shape = TINY | changes
    twin = random_twin(shape, noise)
    model = converted(twin, shape, tmp_path)
    with safe_open(model, "pt") as file:
        description = json.loads(file.metadata()["description"])
    assert description == {"network": shape, "noise": noise}
    state = torch.load(convert(model, tmp_path / "back.pth"), weights_only=True)
    assert bits(state) == bits(twin.state_dict())
    twin.load_state_dict(state)


@pytest.mark.parametrize("blocks", [1, 3])
def test_ingot_predicts_the_same_noise(tmp_path, blocks):
    shape = TINY | {"blocks": blocks}
    twin = random_twin(shape)
    model = converted(twin, shape, tmp_path)
    run(ROOT / "build/bin/ingot", "export", model, "--out", tmp_path / "m.onnx", "--samples")
    sample = load_file(tmp_path / "m.sample.safetensors")
    assert sample["image"].shape == (1, 7, shape["size"], shape["size"])
    noise = twin.denoise_fn(sample["image"], sample["timestep"])
    torch.testing.assert_close(sample["noise"], noise, rtol=0, atol=1e-4)


def round_trip_loss(twin, picture, lines, eta):
    """Fine-tuning as the paper gives it: ten steps of DDIM inversion, and ten of sampling."""

    def move(x, t, to, eta):
        now, then = twin.gammas[t], twin.gammas[to]
        noise = twin.denoise_fn(torch.cat([x, lines, picture], dim=1), torch.tensor([t]))
        clean = ((x - (1 - now).sqrt() * noise) / now.sqrt()).clamp(-1, 1)
        sigma = eta * ((1 - then) / (1 - now) * (1 - now / then)).sqrt() if eta else 0
        fresh = sigma * torch.randn_like(x)
        return then.sqrt() * clean + (1 - then - sigma**2).sqrt() * noise + fresh

    x = twin.gammas[1].sqrt() * picture + (1 - twin.gammas[1]).sqrt() * torch.randn_like(picture)
    with torch.no_grad():
        for t in range(1, 900, 100):
            x = move(x, t, t + 100, 0)
    for t in range(901, 0, -100):
        x = move(x, t, max(t - 100, 0), eta)
    return (x - picture).square().mean()


@pytest.mark.parametrize(("eta", "steps", "seeds"), [(0, 1, 100), (1, 200, 1)])
def test_ingot_fine_tunes_as_pytorch_does(tmp_path, eta, steps, seeds):
    """Each draws its own noise, so PyTorch with other seeds shows how close they can be."""
    shape = TINY | {"multipliers": [1, 2], "blocks": 1, "cbam": False}
    start = random_twin(shape).state_dict()
    model = converted(random_twin(shape), shape, tmp_path)
    y, x = np.mgrid[:16, :16]
    colours = np.stack([16 * x, 16 * y, 200 * (np.hypot(x - 7, y - 8) < 5)], -1).astype(np.uint8)
    ink = (255 * (abs(np.hypot(x - 7, y - 8) - 5) > 0.7)).astype(np.uint8)
    for name, pixels in (("reference", colours), ("condition", ink)):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "data" / name / "a.png")
    picture = torch.tensor(colours).permute(2, 0, 1)[None] / 127.5 - 1
    lines = torch.tensor(ink)[None, None] / 127.5 - 1

    def change(weights):
        learnt = [name for name in start if name.startswith("denoise_fn.")]  # and not the buffers
        return torch.cat([(weights[name] - start[name]).flatten() for name in learnt])

    def in_pytorch(seed):
        twin = random_twin(shape)
        torch.manual_seed(seed)
        optimizer = torch.optim.SGD(twin.parameters(), 1e-4)
        for _ in range(steps):
            optimizer.zero_grad()
            round_trip_loss(twin, picture, lines, eta).backward()
            optimizer.step()
        return change(twin.state_dict())

    settings = {"finetuning.eta": eta, "data.warp": "false", "data.hold_out": 0}
    settings |= {"optimizer.method": "sgd", "optimizer.momentum": 0, "optimizer.weight_decay": 0}
    settings |= {"schedule.curve": "constant", "schedule.warmup": 0}
    flags = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    flags += ["--data", tmp_path / "data", "--pretrained", model, "--steps", steps]

    def in_ingot(seed):
        out = tmp_path / f"run{seed}"
        ingot("train", "anime-diffusion-finetune", *flags, "--seed", seed, "--out", out)
        return change(load_file(out / "model.safetensors"))

    ours, theirs, again = (
        sum(train(first + seed) for seed in range(seeds))
        for train, first in ((in_ingot, 0), (in_pytorch, 0), (in_pytorch, seeds))
    )
    error, spread = (float((other - theirs).norm() / theirs.norm()) for other in (ours, again))
    print(f"\neta {eta}: Ingot's update is {error:.2%} from PyTorch's, and its own {spread:.2%}")
    assert error < 2 * spread < 0.5
