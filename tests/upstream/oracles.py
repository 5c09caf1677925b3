"""One training step of an upstream, as tests/files/oracles records it."""

import json
import math

import numpy as np
import torch
from conftest import ROOT


class Oracle(dict):
    def __init__(self, name):
        super().__init__(json.loads((ROOT / f"tests/files/oracles/{name}.json").read_text()))

    def uniform(self, name, count):
        """SplitMix64 from the name's FNV-1a hash, mapped to [-1, 1)."""
        state = 0xCBF29CE484222325
        for byte in f"{self['seed']}:{name}".encode():
            state = (state ^ byte) * 0x100000001B3 % 2**64
        z = np.arange(1, count + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15 + state
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            z = (z ^ z >> shift) * factor
        return torch.from_numpy(((z ^ z >> 31) >> 40) / 2**23 - 1)

    def tensors(self, section):
        def values(name, rule):
            if "values" in rule:
                return torch.tensor(rule["values"], dtype=torch.float64)
            u = self.uniform(name, math.prod(rule["shape"]))
            return (rule["offset"] + rule["scale"] * u).float().double()

        return {name: values(name, r).view(r["shape"]) for name, r in self[section].items()}

    def worst_error(self, section, tensors, floor=0):
        errors = []
        for name, tensor in tensors.items():
            flat, want = tensor.detach().flatten(), self[section][name]
            dots = [flat @ self.uniform(f"probe{k}:{name}", len(flat)) for k in range(3)]
            digest = torch.stack([flat.norm(), *dots])
            gaps = digest - digest.new_tensor([want["norm"], *want["dots"]])
            errors.append(gaps.abs().max() / max(want["norm"], floor))
        return torch.stack(errors).max().item()
