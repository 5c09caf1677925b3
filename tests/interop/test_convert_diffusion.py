"""tools/convert.py on AnimeDiffusion's checkpoints."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import test_convert
from conftest import ingot
from safetensors.numpy import load_file
from test_convert import FACE, FILES, NOISE, assert_same_bits, convert, edit, metadata, oracle
from test_convert_monouni import prefixed, save_model
from torch_stand_in import load, save

from converter import diffusion

in_own_folder, refusal = test_convert.in_own_folder, test_convert.refusal

SETTINGS = {"recipe": "anime-diffusion", "family": "anime-diffusion"}
SOURCE = Path("trained.model.pth")


def sections(changes=None):
    """Those of the shipped model, which the description and the settings share."""
    network = {"size": 256, "width": 64, "multipliers": [1, 2, 4, 8], "blocks": 2}
    tree = {
        "network": network | {"heads": 4, "groups": 32, "cbam": False},
        "noise": {"steps": 1000, "first_beta": 1e-6, "last_beta": 1e-2},
    }
    return edit(tree, changes or {})


def narrow(changes=None):
    shape = {"network.width": 32, "network.multipliers": [1, 2], "network.blocks": 1}
    return sections(shape | (changes or {}))


def buffers_for(betas):
    """Worked out in the precision of `betas`, which upstream has in float32."""
    gammas = np.cumprod(1 - betas)
    before = np.insert(gammas[:-1], 0, 1)
    variance = betas * (1 - before) / (1 - gammas)
    buffers = {
        "gammas": gammas,
        "sqrt_reciprocal_gammas": gammas**-0.5,
        "sqrt_reciprocal_gammas_m1": (1 / gammas - 1) ** 0.5,
        "posterior_variance": variance,
        "posterior_log_variance": np.log(variance.clip(1e-20)),
        "posterior_mean_coef1": betas * before**0.5 / (1 - gammas),
        "posterior_mean_coef2": (1 - before) * (1 - betas) ** 0.5 / (1 - gammas),
    }
    return {name: values.astype(np.float32) for name, values in buffers.items()}


def linear_buffers(steps, first_beta, last_beta, dtype=np.float32):
    limits = 1000 / steps * first_beta, 1000 / steps * last_beta
    return buffers_for(np.linspace(*limits, steps, dtype=dtype))


def state_for(tree):
    shapes = prefixed(diffusion.unet_shapes(tree["network"]), "denoise_fn.")
    return linear_buffers(**tree["noise"]) | {
        name: 0.1 * NOISE[i : i + np.prod(shape)].reshape(shape)
        for i, (name, shape) in enumerate(shapes.items())
    }


def expected_metadata(tree):
    return {"description": tree, "settings": SETTINGS | tree}


def test_the_shipped_network_has_upstreams_names_and_shapes():
    _, state = oracle("anime-diffusion")
    assert sum(tensor.size for tensor in state.values()) == 52_301_251
    state |= linear_buffers(**sections()["noise"])
    assert diffusion.network_of(state) == sections()["network"]
    assert diffusion.shapes(sections()["network"], 1000) == {n: t.shape for n, t in state.items()}


@pytest.mark.parametrize("prefix", ["", "module."])
def test_a_checkpoint_comes_in_and_goes_back(prefix, capsys):
    state = state_for(narrow())
    model = convert(save(prefixed(state, prefix), SOURCE), "m.safetensors")
    notes = capsys.readouterr().err
    assert "256 pixels" in notes and "4 heads" in notes
    assert metadata(model) == expected_metadata(narrow())
    assert_same_bits(load_file(model), state)

    assert_same_bits(load(convert(model, "back") / "trained.model.pth"), state)
    changes = "unet.channel_base 32, unet.channel_mult [1, 2], unet.n_res_blocks 1"
    assert capsys.readouterr().err.endswith(f": {changes}\n")


@pytest.mark.parametrize("multipliers", [[1], [1, 1, 1], [1, 3, 2]])
@pytest.mark.parametrize(("blocks", "cbam"), [(1, True), (3, False)])
def test_the_tensors_give_the_network(multipliers, blocks, cbam, capsys):
    network = {"size": 20, "heads": 2, "multipliers": multipliers, "blocks": blocks, "cbam": cbam}
    tree = narrow(prefixed(network, "network."))
    model = convert(save(state_for(tree), SOURCE), "m.safetensors", "--size", 20, "--heads", 2)
    assert capsys.readouterr().err == ""
    assert metadata(model) == expected_metadata(tree)


def test_only_decoder_blocks_that_do_not_upsample_have_cbam():
    shapes = diffusion.unet_shapes(narrow({"network.blocks": 3, "network.cbam": True})["network"])
    gated = {name.split(".attention.")[0] for name in shapes if "_attention." in name}
    assert gated == {f"decoder_block.{n}" for n in (0, 1, 2, 4, 5, 6)}
    assert shapes["decoder_block.3.0.conv1.2.weight"] == (64, 96, 3, 3)
    assert shapes["decoder_block.0.attention.0.channel_attention.fc.0.weight"] == (4, 64)
    assert shapes["decoder_block.6.attention.0.channel_attention.fc.2.weight"] == (32, 2)
    assert shapes["decoder_block.6.attention.0.spatial_attention.conv.weight"] == (1, 2, 7, 7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "noise",
    [
        {"steps": 1000, "first_beta": 1e-6, "last_beta": 1e-2},
        {"steps": 1000, "first_beta": 8.5e-4, "last_beta": 0.012345},
        {"steps": 10_000, "first_beta": 1e-6, "last_beta": 0.02},
        {"steps": 37, "first_beta": 3e-3, "last_beta": 3e-3},
        {"steps": 2, "first_beta": 1.234e-6, "last_beta": 1.9e-3},
    ],
)
def test_the_buffers_give_the_schedule(noise, dtype):
    assert diffusion.noise_of(linear_buffers(**noise, dtype=dtype)) == noise


def test_another_schedule_is_refused(refusal):
    state = state_for(narrow())
    others = [buffers_for(np.linspace(1e-3, 0.1, 1000) ** 2)]
    others += [{name: np.zeros(1000, np.float32) for name in diffusion.BUFFERS}]
    others += [{name: state[name] * np.float32(1.01)} for name in diffusion.BUFFERS]
    for buffers in others:
        assert "linear noise schedule" in refusal(save(state | buffers, SOURCE))


def test_a_round_trip_from_ingot_loses_nothing(capsys):
    noise = {"steps": 50, "first_beta": 1e-4 / 3, "last_beta": 0.02}
    tree = narrow({"network.size": 64, "network.heads": 8, "network.cbam": True, "noise": noise})
    trees = {
        "description": tree,
        "settings": SETTINGS | tree | {"recipe": "mine", "steps": 7},
    }
    state = state_for(tree)
    convert(save_model("m.safetensors", state | {"training/moment": NOISE[:3]}, trees), "m.pth")
    note = capsys.readouterr().err
    for change in ("size 64", "attention_head 8", "cbam true", "time_step 50", "linear_end 0.02"):
        assert change in note

    back = convert("m.pth", "back.safetensors")
    assert capsys.readouterr().err == ""
    assert_same_bits(load_file(back), state)
    assert metadata(back) == trees
    resized = convert("m.pth", "resized.safetensors", "--size", 32)
    assert metadata(resized) == edit(trees, {f"{key}.network.size": 32 for key in trees})


@pytest.mark.parametrize("changes", [{"network.blocks": 2}, {"noise.last_beta": 0.02}])
def test_an_old_record_gives_way_to_new_tensors(changes):
    model = save_model("m.safetensors", state_for(narrow()), expected_metadata(narrow()))
    state = load(convert(model, "m.pth"))
    state.clear()
    state.update(state_for(narrow(changes)))
    back = convert(save(state, SOURCE), "back.safetensors")
    assert metadata(back) == expected_metadata(narrow(changes))


def test_other_groups_cannot_go_out(refusal):
    tree = narrow({"network.groups": 8})
    assert "have 8 groups" in refusal(save_model("m", state_for(tree), expected_metadata(tree)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"network.width": 40}, "channel_base is 40"),
        ({"network.multipliers": [2, 2]}, "channel_mult is [2, 2]"),
        ({"network.multipliers": 7 * [1]}, "channel_mult is"),
        ({"noise.steps": 10_001}, "time_step is 10001"),
    ],
)
def test_a_model_that_ingot_cannot_run_is_refused(refusal, changes, cause):
    assert cause in refusal(save(state_for(narrow(changes)), SOURCE))


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        ("input.0.weight", (32, 4, 1, 1), "channel_in is 4"),
        ("output.2.weight", (6, 32, 1, 1), "channel_out is 6"),
        ("output.0.bias", (33,), "output.0.bias is [33], and should be [32]"),
        ("bottom_block.1.out.weight", (3,), "no place for denoise_fn.bottom_block.1.out.weight"),
    ],
)
def test_a_tensor_that_does_not_fit_is_named(refusal, name, shape, cause):
    state = state_for(narrow()) | {f"denoise_fn.{name}": np.zeros(shape, np.float32)}
    assert cause in refusal(save(state, SOURCE))


@pytest.mark.parametrize(
    "name",
    ["gammas", "posterior_variance", "denoise_fn.input.0.weight", "denoise_fn.output.0.bias"],
)
def test_a_missing_tensor_is_named(refusal, name):
    state = state_for(narrow())
    del state[name]
    for source in (save(state, SOURCE), save_model("m", state, expected_metadata(narrow()))):
        assert name in refusal(source).partition("lacks")[2]


def test_an_optimizers_file_is_refused(refusal):
    optimizer = {"state": {0: {"exp_avg": NOISE[:4]}}, "param_groups": [{"lr": 1e-4}]}
    for root in ({"optim_dict": optimizer}, optimizer):
        assert "only weights convert" in refusal(save(root, Path("trained.optim.pth")))


def test_bad_options_are_refused(refusal):
    source = save(state_for(narrow()), SOURCE)
    for size in (0, -2, 255, 1026):
        assert "--size up to 1024 that 2 divides" in refusal(source, "out", "--size", size)
    for heads in (0, -4, 3, 16):
        assert f"with {heads} heads" in refusal(source, "out", "--heads", heads)
    assert "--ema does not apply" in refusal(source, "out", "--ema")
    for other in (convert(source, "model"), FILES / "pytorch/pnet.pt"):
        assert "--heads does not apply" in refusal(other, "out", "--heads", 4)


def test_ingot_colours_with_a_converted_model():
    source = save(state_for(narrow({"network.cbam": True})), SOURCE)
    model = convert(source, "m.safetensors", "--size", 16)
    ingot("predict", model, FACE, "--reference", FACE.with_stem("face_1"), "--out", "coloured")
    picture = sitk.GetArrayFromImage(sitk.ReadImage(f"coloured/{FACE.name}"))
    assert picture.shape == (16, 16, 3)
    assert picture.std() > 0
