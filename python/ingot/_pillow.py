"""Refuses the images whose samples Pillow decodes otherwise than Ingot's readers do."""

import os
import re
import sys
from contextlib import suppress
from typing import Any

from ingot._errors import InputError

BITS_PER_SAMPLE, PHOTOMETRIC, SAMPLE_FORMAT = 258, 262, 339  # TIFF's tags
WHITE_IS_ZERO, SIGNED = 0, 2
BYTE_MODES = ("L", "RGB", "RGBA")


def tiff_tags(image: Any) -> Any:  # noqa: ANN401
    return getattr(image, "tag_v2", {})  # a pickled image keeps its format, and not these


def stored_bits(image: Any) -> int:  # noqa: ANN401
    """Returns the bits of each sample in the file, for an image in one of BYTE_MODES."""
    if image.format != "PNG":
        return int(max(tiff_tags(image).get(BITS_PER_SAMPLE, [8])))
    tiles = image.tile
    if not tiles and os.path.isfile(image.filename):  # Pillow forgets them once it has the pixels
        with suppress(OSError), sys.modules["PIL.Image"].open(image.filename) as unloaded:
            tiles = unloaded.tile
    bits = re.search(r";(\d+)", str(tiles[0][3])) if tiles else None  # as in "RGB;16B"
    return int(bits[1]) if bits else 8


def check_photograph(image: Any) -> None:  # noqa: ANN401
    if image.mode.startswith(("I", "F")):  # Pillow would clip these
        raise InputError(f"the image's mode is {image.mode}. Give its path, or scale it to 8 bits")
    if image.mode in BYTE_MODES and stored_bits(image) > 8:
        raise InputError(
            "Pillow keeps only the high byte of this image's 16 bits, which may be nearly black. "
            "Give the path of a PNG file, or scale it to 8 bits"
        )


def check_scan(image: Any) -> None:  # noqa: ANN401
    if image.mode not in (*BYTE_MODES, "1", "LA", "P", "F") and not image.mode.startswith("I"):
        raise InputError(f"the image's mode is {image.mode}. Convert it to RGB or grey")
    tags = tiff_tags(image)
    if image.mode in ("1", "L") and tags.get(PHOTOMETRIC) == WHITE_IS_ZERO:
        change = "inverts this image, whose zero is white"
    elif image.mode == "L" and SIGNED in tags.get(SAMPLE_FORMAT, ()):
        change = "drops the sign of this image's samples"
    elif image.mode in BYTE_MODES and (bits := stored_bits(image)) != 8:
        change = f"scales this image's {bits} bits to 8"
    else:
        return
    raise InputError(f"Pillow {change}, and training takes samples as stored. Give its path")
