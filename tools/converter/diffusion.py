"""AnimeDiffusion's checkpoints: a U-Net's weights, and the buffers of its noise schedule."""

import json
import re
from itertools import count

import numpy as np

from converter.checkpoints import Checkpoint
from converter.checks import Refusal, Tree, integer, listed, one_of, shown, unsupported
from converter.model_files import Model, published_settings
from converter.request import Request
from converter.tensors import Array, Shapes, Tensors, fitted, layer, misfit, with_prefix
from converter.torch_files import TorchWriter

FAMILY = "anime-diffusion"
FILE = "trained.model.pth"
PREFIX = "denoise_fn."
INPUTS, OUTPUTS = 7, 3
GROUPS = 32
LONGEST_SIDE = 1024
BUFFERS = (
    "gammas",
    "sqrt_reciprocal_gammas",
    "sqrt_reciprocal_gammas_m1",
    "posterior_variance",
    "posterior_log_variance",
    "posterior_mean_coef1",
    "posterior_mean_coef2",
)
# Each setting's key in upstream's JSON, and its value as shipped.
SHIPPED: dict[str, tuple[str, object]] = {
    "size": ("size", 256),
    "width": ("unet.channel_base", 64),
    "multipliers": ("unet.channel_mult", [1, 2, 4, 8]),
    "blocks": ("unet.n_res_blocks", 2),
    "heads": ("unet.attention_head", 4),
    "cbam": ("unet.cbam", False),
    "steps": ("time_step", 1000),
    "first_beta": ("betas.linear_start", 1e-6),
    "last_beta": ("betas.linear_end", 1e-2),
}
# These settings cannot be read from the tensors, so each has a command-line option.
ASSUMED = {
    "size": "the input is taken to be {} pixels wide",
    "heads": "the attention is taken to have {} heads",
}
BETA_PRECISION = 1e-6  # relative, of a beta that is worked out from float32 buffers


def residual(name: str, inputs: int, outputs: int, time: int) -> Shapes:
    result = layer(f"{name}.time_emb.1", outputs, time)
    result |= layer(f"{name}.conv1.0", inputs) | layer(f"{name}.conv1.2", outputs, inputs, 3, 3)
    result |= layer(f"{name}.conv2.0", outputs) | layer(f"{name}.conv2.3", outputs, outputs, 3, 3)
    if inputs != outputs:
        result |= layer(f"{name}.skip_connection", outputs, inputs, 1, 1)
    return result


def cbam(name: str, channels: int) -> Shapes:
    return {
        f"{name}.channel_attention.fc.0.weight": (channels // 16, channels),
        f"{name}.channel_attention.fc.2.weight": (channels, channels // 16),
        f"{name}.spatial_attention.conv.weight": (1, 2, 7, 7),
    }


def unet_shapes(network: Tree) -> Shapes:
    width, blocks = network["width"], integer("n_res_blocks", network["blocks"], 1, 8)
    widths = [width * factor for factor in listed("channel_mult", network["multipliers"])]
    time = 4 * width
    result = layer("time_embedding.0", time, width) | layer("time_embedding.2", time, time)
    result |= layer("input.0", width, INPUTS, 1, 1)

    skips = [width]
    for outputs in widths:
        for _ in range(blocks):
            result |= residual(f"encoder_block.{len(skips) - 1}", skips[-1], outputs, time)
            skips.append(outputs)
        skips.append(outputs)  # of the pool, which the deepest level lacks
    channels = skips.pop()

    result |= residual("bottom_block.0", channels, channels, time)
    result |= layer("bottom_block.1.attention.0", channels)
    result |= layer("bottom_block.1.attention.1", 3 * channels, channels, 1)
    result |= residual("bottom_block.2", channels, channels, time)

    for index, skip in enumerate(reversed(skips[1:])):
        depth, place = divmod(index, blocks + 1)
        outputs, upsamples = widths[-1 - depth], place == blocks
        name = f"decoder_block.{index}" + (".0" if upsamples else "")
        result |= residual(name, channels + skip, outputs, time)
        if network["cbam"] and not upsamples:
            result |= cbam(f"{name}.attention.0", outputs)
        channels = outputs
    return result | layer("output.0", width) | layer("output.2", OUTPUTS, width, 1, 1)


def shapes(network: Tree, steps: int) -> Shapes:
    buffers: Shapes = dict.fromkeys(BUFFERS, (steps,))
    return buffers | with_prefix(unet_shapes(network), PREFIX)


def network_of(tensors: Tensors) -> Tree:
    """Infers the network's settings from its tensors, and takes upstream's for the rest."""
    width, inputs = tensors[f"{PREFIX}input.0.weight"].shape[:2]
    one_of("channel_in", inputs, INPUTS)
    one_of("channel_out", len(tensors[f"{PREFIX}output.2.weight"]), OUTPUTS)
    if width % GROUPS or not GROUPS <= width <= 512:
        raise unsupported("channel_base", width, f"a multiple of {GROUPS}, up to 512")

    # A pool has no tensors, so a gap in the numbers ends each level.
    encoder = f"{PREFIX}encoder_block."
    matches = (re.match(re.escape(encoder) + r"([0-9]+)\.", name) for name in tensors)
    numbers = {int(match[1]) for match in matches if match}
    blocks = integer("n_res_blocks", next(n for n in count() if n not in numbers), 1, 8)
    firsts = range(0, max(numbers) + 1, blocks + 1)
    multipliers = [len(tensors[f"{encoder}{n}.conv1.2.weight"]) // width for n in firsts]
    if len(multipliers) > 6 or multipliers[0] != 1 or not all(1 <= m <= 16 for m in multipliers):
        raise unsupported("channel_mult", multipliers, "up to 6 numbers from 1 to 16, the first 1")
    return {key: SHIPPED[key][1] for key in ASSUMED} | {
        "width": width,
        "multipliers": multipliers,
        "blocks": blocks,
        "groups": GROUPS,
        "cbam": any(".channel_attention." in name for name in tensors),
    }


def check_size_and_heads(network: Tree) -> None:
    size, heads, multipliers = network["size"], network["heads"], network["multipliers"]
    multiple = 1 << (len(multipliers) - 1)
    if size % multiple or not multiple <= size <= LONGEST_SIDE:
        raise Refusal(
            f"cannot run at {size} pixels. Pass a --size up to {LONGEST_SIDE} that {multiple} "
            "divides"
        )
    channels = network["width"] * multipliers[-1]
    if heads < 1 or channels % (8 * heads):
        raise Refusal(
            f"cannot run with {heads} heads: each needs a multiple of 8 of its {channels} "
            "channels. Pass its attention_head as --heads, or keep this model upstream"
        )


def linear_betas(noise: Tree) -> Array:
    steps: int = noise["steps"]
    return np.linspace(noise["first_beta"], noise["last_beta"], steps) * (1000 / steps)


def schedule(betas: Array) -> Tensors:
    gammas = np.cumprod(1 - betas)
    before = np.append(1, gammas[:-1])
    variance = betas * (1 - before) / (1 - gammas)
    values = (
        gammas,
        np.sqrt(1 / gammas),
        np.sqrt(1 / gammas - 1),
        variance,
        np.log(np.maximum(variance, 1e-20)),
        betas * np.sqrt(before) / (1 - gammas),
        (1 - before) * np.sqrt(1 - betas) / (1 - gammas),
    )
    return dict(zip(BUFFERS, values, strict=True))


@np.errstate(all="ignore")  # a NaN fails the comparison
def reproduces(noise: Tree, tensors: Tensors) -> bool:
    """Whether the schedule gives these buffers, allowing for float32's error in 1 - gamma."""
    betas = linear_betas(noise)
    expected = schedule(betas)
    drift = 4 * np.cumsum((np.finfo(np.float32).eps + BETA_PRECISION * betas) / (1 - betas))
    cancelled = drift / (1 - np.append(expected["gammas"][0], expected["gammas"][:-1]))

    def agrees(name: str) -> bool:
        scale = 1 if name == "posterior_log_variance" else expected[name]
        tolerance = drift if name in BUFFERS[:2] else cancelled
        return bool((np.abs(tensors[name] - expected[name]) <= tolerance * scale).all())

    return bool(((betas > 0) & (betas < 1)).all()) and all(map(agrees, BUFFERS))


def shortest_decimal(beta: float) -> float:
    roundings = (float(f"{beta:.{digits}g}") for digits in range(1, 8))
    return next((x for x in roundings if abs(x - beta) <= BETA_PRECISION * beta), beta)


@np.errstate(all="ignore")
def noise_of(tensors: Tensors) -> Tree:
    """Recovers the betas from ratios in which 1 - gamma, imprecise in float32, cancels out."""
    gammas, variance, coef1, coef2 = (
        tensors[name].astype(np.float64)
        for name in ("gammas", "posterior_variance", "posterior_mean_coef1", "posterior_mean_coef2")
    )
    first = coef1[0] * variance[1] * np.sqrt(gammas[0]) / coef1[1]
    ratio = variance[-1] / coef2[-1]  # beta / sqrt(1 - beta)
    last = 2 * ratio / (ratio + np.sqrt(ratio**2 + 4))
    steps = len(gammas)
    first, last = (shortest_decimal(float(beta) * steps / 1000) for beta in (first, last))
    noise = {"steps": steps, "first_beta": first, "last_beta": last}
    if not reproduces(noise, tensors):
        raise Refusal(
            "its buffers, such as gammas, are not those of a linear noise schedule in float32. "
            "Give a checkpoint with unmodified buffers, or keep this model upstream"
        )
    return noise


def describes(original: Model, tensors: Tensors) -> bool:
    """Whether the stored metadata still fits the tensors, which may have been replaced."""
    if original.family != FAMILY:
        return False
    network, noise = original.description["network"], original.description["noise"]
    return misfit(tensors, shapes(network, noise["steps"])) is None and reproduces(noise, tensors)


def to_ingot(checkpoint: Checkpoint, request: Request) -> Model:
    tensors, original = checkpoint.tensors, checkpoint.original
    network, steps = network_of(tensors), integer("time_step", tensors["gammas"].size, 2, 10_000)
    weights = fitted(tensors, shapes(network, steps), "AnimeDiffusion's network")
    given = {key: value for key in ASSUMED if (value := getattr(request, key)) is not None}
    if original and describes(original, weights):
        model = Model(weights, original.description, original.settings)
    else:
        sections = {"network": network, "noise": noise_of(weights)}
        model = Model(weights, sections, published_settings(FAMILY) | sections)
        for key, assumption in ASSUMED.items():
            if key not in given:
                request.notes.append(f"{assumption.format(network[key])}. If not, pass --{key}")
    if given:
        model = model.with_network(given)
    check_size_and_heads(model.description["network"])
    return model


def to_upstream(model: Model, request: Request) -> dict[str, bytes]:
    request.allow_only()
    network, noise = model.description["network"], model.description["noise"]
    if network["groups"] != GROUPS:
        raise Refusal(
            f"its norms have {shown(network['groups'])} groups, and upstream's always have "
            f"{GROUPS}. Keep this model in Ingot, or train one with network.groups={GROUPS}"
        )
    weights = fitted(model.weights, shapes(network, noise["steps"]), "its description")
    values = network | noise
    if changes := [
        f"{theirs} {json.dumps(values[ours])}"
        for ours, (theirs, shipped) in SHIPPED.items()
        if values[ours] != shipped
    ]:
        request.notes.append(
            f"upstream's JSON must be changed for this model: {', '.join(changes)}"
        )
    writer = TorchWriter()
    return {FAMILY: writer.file(writer.state_dict(weights, model.record()))}
