#!/usr/bin/env python3
"""Turn an upstream's checkpoint into an Ingot model, or back.

The upstreams are nnU-Net, DeepIGeoS, PHTrans, STAR, MonoUNI and AnimeDiffusion. MonoUNI's backbone,
DLA-34, also converts alone. The source decides the direction and the family. No code in a
checkpoint is run. See docs/weights.md.
"""

import argparse
import importlib.util
import signal
import sys
from pathlib import Path

from converter.checks import Refusal
from converter.request import Request


def parse_request() -> Request:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("source", type=Path, help="a checkpoint, a results folder, a model, or a folder of folds")
    add("destination", type=Path, help="a new file, known by its ending, or else a new folder")
    add = parser.add_argument_group("into Ingot").add_argument
    add("--checkpoint", metavar="NAME", help="nnU-Net: each fold's file (checkpoint_final.pth)")
    add("--orientation", metavar="CODE", help="nnU-Net: of its training scans, as in LPS")
    add("--lowres", type=Path, metavar="PATH", help="nnU-Net: a cascade's 3d_lowres results")
    add("--pnet", type=Path, metavar="PATH", help="R-Net: its P-Net, as a checkpoint or a model")
    add("--coarse", type=Path, metavar="PATH", help="PHTrans: the coarse stage to carry, likewise")
    add("--stage", choices=["coarse", "fine"], help="PHTrans: if its weights would fit both")
    add("--size", type=int, metavar="PIXELS", help="STAR, AnimeDiffusion: the input's side (256)")
    add("--ema", action="store_true", help="STAR: take net_ema in place of net")
    add("--input-size", metavar="WIDTH,HEIGHT", help="MonoUNI: the size of its input (960,512)")
    add("--heads", type=int, metavar="COUNT", help="AnimeDiffusion: its attention_head (4)")
    add = parser.add_argument_group("out of Ingot").add_argument
    add("--file-ending", metavar="ENDING", help="nnU-Net: of the scans to predict (.nii.gz)")
    add("--renumber-labels", action="store_true", help="nnU-Net, PHTrans: close gaps in the labels")
    return Request(**vars(parser.parse_args()))


def main() -> int:
    request = parse_request()
    if missing := [name for name in ("numpy", "safetensors") if not importlib.util.find_spec(name)]:
        requirements = Path(__file__).with_name("convert-requirements.txt")
        cure = f"Run `{sys.executable} -m pip install -r {requirements}`"
        print(f"error: Python lacks {' and '.join(missing)}. {cure}", file=sys.stderr)
        return 1
    from converter.conversion import convert

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that SIGTERM cleans up too
    try:
        written = convert(request)
    except Refusal as refusal:
        print("error:", *str(refusal).splitlines(), file=sys.stderr)
        return 2
    except (OSError, MemoryError, KeyboardInterrupt) as error:
        print(f"error: nothing was written: {str(error) or type(error).__name__}", file=sys.stderr)
        return 1
    for note in dict.fromkeys(request.notes):
        print(f"note: {note}", file=sys.stderr)
    print(*written, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
