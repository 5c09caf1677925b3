"""nnU-Net's preprocessing and prediction, in NumPy and SciPy."""

import itertools

import numpy as np
from scipy import ndimage

UNDECIDED = -2


def zoom(array, shape, order):
    factors = np.divide(shape, array.shape)
    result = ndimage.zoom(array.astype(float), factors, order=order, mode="nearest", grid_mode=True)
    return np.clip(result, array.min(), array.max())


def zoom_labels(labels, shape):
    """UNDECIDED where an indicator is a half, since rounding then picks the label."""
    result = np.zeros(shape, int)
    for label in np.unique(labels):
        share = zoom(labels == label, shape, 1)
        result[share > 0.5] = label
        result[abs(share - 0.5) < 1e-12] = UNDECIDED
    return result


def resample(array, shape, spacings, resize):
    """`spacings` are the source's and then the target's."""
    uneven = [spacing for spacing in spacings if max(spacing) / min(spacing) > 3]
    if not uneven:
        return resize(array, shape)
    axis = np.argmax(uneven[0])
    slices = [resize(part, np.delete(shape, axis)) for part in np.moveaxis(array, axis, 0)]
    nearest = np.floor((np.arange(shape[axis]) + 0.5) * len(slices) / shape[axis]).astype(int)
    return np.stack([slices[i] for i in nearest], axis)


def normalise(values, labels, rule):
    if rule["scheme"] == "ct":
        return (np.clip(values, rule["lowest"], rule["highest"]) - rule["mean"]) / rule["deviation"]
    inside = (labels >= 0) | (not rule["masked"])
    return np.where(inside, (values - values[inside].mean()) / values[inside].std(), values)


def preprocess(channels, labels, spacing, plan):
    """The image, the labels, and the crop and spacing in the network's axis order."""
    order = plan["transpose"]
    image = np.stack([channel.transpose(order) for channel in channels]).astype(float)
    spacing = np.array(spacing[::-1])[order]
    mask = ndimage.binary_fill_holes((image != 0).any(0))
    (box,) = ndimage.find_objects(mask.astype(int))
    labels = labels.transpose(order).astype(int)
    labels = np.where((labels == 0) & ~mask, -1, labels)[box]
    shape = np.round(labels.shape * spacing / plan["spacing"]).astype(int)
    spacings = [spacing, plan["spacing"]]
    image = [
        resample(normalise(channel[box], labels, rule), shape, spacings, lambda a, s: zoom(a, s, 3))
        for channel, rule in zip(image, plan["normalisation"], strict=True)
    ]
    return np.stack(image), resample(labels, shape, spacings, zoom_labels), box, spacing


def convolve(x, weights, name, stride=(1, 1, 1)):
    w = weights[f"{name}.weight"]
    padded = np.pad(x, [(0, 0)] + [(k // 2, k // 2) for k in w.shape[2:]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (1, 2, 3))
    windows = windows[:, :: stride[0], :: stride[1], :: stride[2]]
    y = np.tensordot(w, windows, ([1, 2, 3, 4], [0, 4, 5, 6]))
    return y + weights[f"{name}.bias"][:, None, None, None]


def two_units(x, weights, name, stride=(1, 1, 1)):
    for unit, step in ((f"{name}.convs.0", stride), (f"{name}.convs.1", (1, 1, 1))):
        x = convolve(x, weights, f"{unit}.conv", step).T
        x = (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 1e-5)
        x = (x * weights[f"{unit}.norm.weight"] + weights[f"{unit}.norm.bias"]).T
        x = np.where(x > 0, x, 0.01 * x)
    return x


def network(x, weights, strides):
    skips = []
    for s, stride in enumerate(strides):
        x = two_units(x, weights, f"encoder.stages.{s}.0", stride)
        skips.append(x)
    for i, skip in enumerate(skips[-2::-1]):
        up = np.einsum(
            "cdhw,coijk->odihjwk", x, weights[f"decoder.transpconvs.{i}.weight"], optimize=True
        )
        up = up.reshape(skip.shape) + weights[f"decoder.transpconvs.{i}.bias"][:, None, None, None]
        x = two_units(np.concatenate([up, skip]), weights, f"decoder.stages.{i}")
    return convolve(x, weights, f"decoder.seg_layers.{len(strides) - 2}")


def sliding_window(image, weights, plan):
    patch = np.array(plan["patch"])
    extra = np.maximum(patch - image.shape[1:], 0)
    padded = np.pad(image, [(0, 0)] + [(e // 2, e - e // 2) for e in extra]).astype(np.float32)
    slack = padded.shape[1:] - patch
    starts = [
        np.linspace(0, s, int(np.ceil(s / (p / 2))) + 1) for s, p in zip(slack, patch, strict=True)
    ]
    bell = np.exp(-(np.square((np.indices(patch).T - patch // 2) / (patch / 8)).sum(-1) / 2)).T
    flips = [axes for n in range(4) for axes in itertools.combinations((1, 2, 3), n)]
    total = np.zeros((len(plan["labels"]), *padded.shape[1:]))
    weight = np.zeros_like(total)
    for start in itertools.product(*starts):
        at = (..., *(slice(round(s), round(s) + p) for s, p in zip(start, patch, strict=True)))
        for axes in flips:
            total[at] += bell * np.flip(
                network(np.flip(padded[at], axes), weights, plan["strides"]), axes
            )
            weight[at] += bell
    inside = (slice(e // 2, e // 2 + n) for e, n in zip(extra, image.shape[1:], strict=True))
    return (total / weight)[..., *inside]


def logits_of(channels, spacing, weights, plan):
    """On the scan's own grid. Outside its nonzero box, the background is certain."""
    image, _, box, spacing = preprocess(channels, np.zeros(channels[0].shape, int), spacing, plan)
    planes = sliding_window(image, weights, plan)
    logits = np.full((len(planes), *channels[0].shape), -np.inf)
    logits[0] = 0
    for whole, plane in zip(logits, planes, strict=True):
        region = whole.transpose(plan["transpose"])[box]
        region[...] = resample(
            plane, region.shape, [plan["spacing"], spacing], lambda a, s: zoom(a, s, 1)
        )
    return logits


def predict(channels, spacing, weights, plan):
    return np.argmax(logits_of(channels, spacing, weights, plan), 0)
