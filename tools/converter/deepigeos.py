"""DeepIGeoS's P-Net and R-Net. Ingot's R-Net carries its P-Net, which upstream keeps apart."""

from converter.checkpoints import Checkpoint
from converter.checks import integer, one_of
from converter.model_files import Model, published_settings
from converter.request import Request
from converter.tensors import Shapes, Tensors, fitted, layer, split_off, with_prefix
from converter.torch_files import TorchWriter

FILE = "best_ckpt_epoch_0000.pt"
PNET_PREFIX = "pnet."
INPUTS = {"pnet": 1, "rnet": 4}


def shapes(family: str, width: int) -> Shapes:
    result: Shapes = {}
    for block, planar in enumerate((1, 1, 2, 2, 2), 1):
        result |= layer(f"block{block}.0", width, INPUTS[family] if block == 1 else width, 3, 3, 3)
        for i in range(1, planar + 1):
            result |= layer(f"block{block}.{2 * i}", width, width, 3, 3, 1)
        result |= layer(f"block{block}_downsample.0", width // 4, width, 1, 1, 1)
    result |= layer("block6.1", width, 5 * (width // 4), 1, 1, 1)
    return result | layer("block6.4", 2, width, 3, 3, 3)


def to_ingot(checkpoint: Checkpoint) -> Model:
    """Converts either network. An R-Net then needs `with_pnet` to be complete."""
    tensors = checkpoint.tensors
    width, inputs = tensors["block1.0.weight"].shape[:2]
    integer("c_blk", width, 4, 512)
    one_of("n_classes", len(tensors["block6.4.weight"]), 2)
    family = "pnet" if one_of("c_in", inputs, *INPUTS.values()) == 1 else "rnet"
    weights = fitted(tensors, shapes(family, width), "DeepIGeoS's network")
    description = {"channel_names": ["flair"], "channel": 0, "spacing": 1.0}
    settings = published_settings(family) | {"network": {"width": width}}
    if (original := checkpoint.original) and original.family == family:
        description, settings = original.description, original.settings
    return Model(weights, description | {"width": width}, settings)


def with_pnet(rnet: Model, pnet: Model, request: Request) -> Model:
    width = pnet.description["width"]
    weights = fitted(pnet.weights, shapes("pnet", width), "a P-Net")
    if (spacing := pnet.description["spacing"]) != rnet.description["spacing"]:
        request.notes.append(
            f"the P-Net was trained at {spacing:g} mm, and will run at the R-Net's "
            f"{rnet.description['spacing']:g} mm"
        )
    return rnet.with_stage(pnet, with_prefix(weights, PNET_PREFIX), {"pnet_width": width})


def checkpoint_for(model: Model, weights: Tensors) -> bytes:
    weights = fitted(weights, shapes(model.family, model.description["width"]), "its description")
    writer = TorchWriter()
    return writer.file(writer.state_dict(weights, model.record()))


def to_upstream(model: Model, request: Request) -> dict[str, bytes]:
    request.allow_only()
    description = model.description
    channel = description["channel_names"][description["channel"]]
    if description["spacing"] != 1 or channel.lower() != "flair":
        request.notes.append(
            f"upstream reads FLAIR at 1 mm, and this model needs {channel} at "
            f"{description['spacing']:g} mm"
        )
    own, carried = split_off(model.weights, PNET_PREFIX)
    files = {model.family: checkpoint_for(model, own)}
    if model.family == "rnet":
        shared = {key: description[key] for key in ("channel_names", "channel", "spacing")}
        width = description["pnet_width"]
        settings = published_settings("pnet") | {"network": {"width": width}}
        pnet = Model({}, shared | {"width": width}, settings, model.provenance)
        files["pnet"] = checkpoint_for(pnet, carried)
    return files
