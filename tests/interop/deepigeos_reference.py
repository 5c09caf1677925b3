"""DeepIGeoS's inference from its definition, on nibabel, SimpleITK and SciPy."""

import itertools

import nibabel
import numpy as np
import SimpleITK as sitk
from scipy import ndimage

FORWARD = [(-1, 0, 0)] + [
    (d, *hw) for d in (-1, 0, 1) for hw in ((-1, -1), (-1, 0), (-1, 1), (0, -1))
]


def on_network_grid(path, millimetres, interpolator):
    """As [X, Y, Z], the way TorchIO's ToCanonical and Resample give it."""
    scan = nibabel.as_closest_canonical(nibabel.load(path))
    spacing = np.array(scan.header.get_zooms(), float)
    image = sitk.GetImageFromArray(scan.get_fdata().T)
    image.SetSpacing(spacing)
    size = np.ceil(scan.shape * spacing / millimetres - 1e-3).astype(int).tolist()
    origin = (millimetres - spacing) / 2
    grid = (size, sitk.Transform(), interpolator, origin, [millimetres] * 3)
    return sitk.GetArrayFromImage(sitk.Resample(image, *grid)).T


def znorm(volume):
    positive = volume[volume > 0]
    return (volume - positive.mean()) / positive.std(ddof=1)


def geodesic(image, clicks):
    if not clicks.any():
        return image
    values = np.pad(image.transpose(2, 0, 1), 1)
    distance = np.pad(np.where(clicks, 0, 1e10).transpose(2, 0, 1), 1, constant_values=np.inf)
    voxels = list(itertools.product(*(range(1, n - 1) for n in values.shape)))
    for sign in (1, -1, 1, -1):
        steps = [
            (sign * d, sign * h, sign * w, np.sqrt(d * d + h * h + w * w)) for d, h, w in FORWARD
        ]
        for p in voxels[::sign]:
            for d, h, w, length in steps:
                q = (p[0] + d, p[1] + h, p[2] + w)
                cost = length * (abs(values[p] - values[q]) + 1e-5)
                distance[p] = min(distance[p], distance[q] + cost)
    return distance[1:-1, 1:-1, 1:-1].transpose(1, 2, 0)


def convolve(weights, name, x, dilation=1):
    filters = weights[name + ".weight"]
    padded = np.pad(x, [(0, 0)] + [(n // 2 * dilation,) * 2 for n in filters.shape[2:]])
    y = np.zeros((len(filters), *x.shape[1:])) + weights[name + ".bias"][:, None, None, None]
    for tap in np.ndindex(filters.shape[2:]):
        window = [
            slice(t * dilation, t * dilation + n) for t, n in zip(tap, x.shape[1:], strict=True)
        ]
        y += np.tensordot(filters[:, :, *tap], padded[:, *window], 1)
    return y


def segment(weights, prefix, x):
    sides = []
    for block, layers in enumerate((2, 2, 3, 3, 3)):
        name = f"{prefix}block{block + 1}"
        for layer in range(layers):
            x = convolve(weights, f"{name}.{2 * layer}", x, 2**block).clip(0)
        sides.append(convolve(weights, f"{name}_downsample.0", x).clip(0))
    x = convolve(weights, prefix + "block6.1", np.concatenate(sides)).clip(0)
    return convolve(weights, prefix + "block6.4", x).argmax(0)


def refine(weights, whole, foreground, background):
    (box,) = ndimage.find_objects(np.uint8(whole > 0))
    image = whole[box]
    proposal = segment(weights, "pnet.", znorm(image)[None])
    maps = [znorm(geodesic(image, clicks[box])) for clicks in (foreground, background)]
    mask = np.zeros(whole.shape, int)
    mask[box] = segment(weights, "", np.stack([znorm(image), proposal, *maps]))
    return mask


def assd(first, second, spacing):
    surfaces = [mask & ~ndimage.binary_erosion(mask) for mask in (first, second)]
    distances = [ndimage.distance_transform_edt(~surface, spacing) for surface in surfaces]
    return (distances[0][surfaces[1]].mean() + distances[1][surfaces[0]].mean()) / 2
