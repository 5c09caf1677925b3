"""An upstream's checkpoint, whose family is known by the names of its tensors."""

from pathlib import Path
from typing import Any

from converter.checks import Refusal
from converter.model_files import Model, from_record, is_safetensors, read_weights, weight_names
from converter.pickles import as_dict
from converter.request import Request
from converter.tensors import Tensors
from converter.torch_files import TorchFile, names_in, record_in

# For each upstream, the prefix of a tensor name that all its networks have and no others do.
SIGNATURES = {
    "AnimeDiffusion": "denoise_fn.",
    "DeepIGeoS": "block1_downsample.0.weight",
    "DLA-34": "base_layer.0.weight",
    "MonoUNI": "depth_bin.0.weight",
    "PHTrans": "down_layers.0.frist_conv.weight",
    "STAR": "pre.0.conv.weight",
    "nnU-Net": "decoder.seg_layers.0.weight",
}
WEIGHT_KEYS = ("network_weights", "model_state_dict", "model_state", "state_dict", "net")


def is_checkpoint(path: Path) -> bool:
    """Whether the file is an upstream's. Of those, only timm's DLA-34 comes as safetensors."""
    return not is_safetensors(path) or SIGNATURES["DLA-34"] in weight_names(path)


class Checkpoint:
    upstream: str
    tensors: Tensors

    def __init__(self, path: Path, request: Request) -> None:
        self.path = path
        self.entries: dict[Any, Any] = {}
        self.original: Model | None = None  # set if the checkpoint was exported from Ingot
        if is_safetensors(path):
            self.upstream, self.tensors = "DLA-34", read_weights(path)
        else:
            self._read(TorchFile(path), request)

    def _read(self, file: TorchFile, request: Request) -> None:
        self.entries = as_dict(file.root) or {}
        keys = [key for key in WEIGHT_KEYS if key in self.entries]
        state = self.entries[keys[0]] if keys else file.root
        names = names_in(state)
        found = [key for key, sig in SIGNATURES.items() if any(n.startswith(sig) for n in names)]
        if "trainer_name" in self.entries:
            self.upstream = "nnU-Net"  # its other networks get a refusal that names them
        elif found:
            self.upstream = found[0]
        elif "optim_dict" in self.entries or "param_groups" in self.entries:
            raise Refusal(
                "holds an optimizer's state, and only weights convert. Give the model's file: "
                "for AnimeDiffusion, the .model.pth beside the .optim.pth"
            )
        else:
            raise Refusal(
                "holds no state dict of nnU-Net v2, DeepIGeoS, PHTrans, STAR, MonoUNI, DLA-34 or "
                "AnimeDiffusion. Give a checkpoint that one of those wrote, or save a network's "
                "state_dict()"
            )
        if request.ema and self.upstream == "STAR":
            if "net_ema" not in self.entries:
                raise Refusal("has no net_ema. Leave out --ema")
            state = self.entries["net_ema"]
        self.tensors = file.tensors(state)
        self.original = from_record(record_in(state))
        if file.rounded:
            request.notes.append(f"{self.path}: its float64 is rounded to float32")
