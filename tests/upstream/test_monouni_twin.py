"""MonoUNI's twin computes the training step that upstream does."""

import math

import numpy as np
import pytest
import torch
from oracles import Oracle

from twins.monouni import MonoUni, loss_terms, random_batch
from twins.monouni_sampling import BINS, roi_align, windows

DEPTH = {
    "nearest": [0, 30, 60, 90, 120],
    "farthest": [40, 70, 100, 130, 180],
    "focal": [2250, 2800],
}
# Upstream runs these only to discard the result, so the twin leaves their statistics alone.
DISCARDED = ("backbone.level3.project.", "backbone.level4.project.")


def oracle_network(oracle):
    shape = {"size": [256, 128], "channels": [16, 32, 64, 128, 256, 512]}
    network = MonoUni(shape | {"head_channels": 256, "slots": 4}, 4, DEPTH).double()
    state = oracle.tensors("parameters")
    for name in oracle["running_stats"]:
        scale = state[name.rpartition(".")[0] + ".weight"]
        state[name] = torch.full_like(scale, name.endswith("_var"))
    network.load_state_dict(state)
    network.global_box.copy_(torch.tensor(oracle["config"]["global_roi"]))
    network.frame_rows_per_cell = oracle["config"]["depth_scale_constant"]
    return network.to(memory_format=torch.channels_last)


def oracle_batch(oracle):
    batch = oracle.tensors("inputs")
    for name in ("indices", "cls_ids", "heading_bin"):
        batch[name] = batch[name].long()
    for name in ("heatmap", "depth_mask", "vis_depth", "att_depth"):
        batch[name] = batch[name].movedim(-3, -1)
    return batch


def test_one_step_matches_the_oracle():
    oracle = Oracle("monouni")
    network, batch = oracle_network(oracle), oracle_batch(oracle)
    terms = loss_terms(network(batch), batch)
    loss = sum(terms.values())
    loss.backward()

    gradients = {
        name: torch.zeros_like(p) if p.grad is None else p.grad
        for name, p in network.named_parameters()
        if p.requires_grad
    }
    assert gradients.keys() == oracle["gradients"].keys()
    running = {
        name: network.get_buffer(name)
        for name in oracle["running_stats"]
        if not name.startswith(DISCARDED)
    }
    assert loss.item() == pytest.approx(oracle["loss"], rel=1e-7)
    assert oracle.worst_error("outputs", terms) < 1e-7
    assert oracle.worst_error("gradients", gradients, oracle["gradient_floor"]) < 1e-6
    assert oracle.worst_error("running_stats", running) < 1e-7


def test_a_batch_without_objects_trains_only_the_heatmap():
    shape = {"size": [64, 32], "channels": [4, 8, 8, 8, 16, 16], "head_channels": 8, "slots": 3}
    network = MonoUni(shape, 2, DEPTH)
    batch = random_batch(network, 2, objects=0)
    terms = loss_terms(network(batch), batch)
    sum(terms.values()).backward()
    assert [name for name, term in terms.items() if term != 0] == ["seg_loss"]
    assert terms["seg_loss"].isfinite()
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None)
    assert network.heading.norm.running_var.eq(1).all()


def test_windows_are_padded_with_zeros():
    features = torch.randn(2, 4, 5, 3)
    cells = torch.arange(20).repeat(2, 1)
    unfolded = torch.nn.functional.unfold(features.movedim(-1, 1), 3, padding=1)
    want = unfolded.view(2, 3, 9, 20).permute(0, 3, 2, 1).flatten(2)
    assert torch.equal(windows(features, cells // 5, cells % 5), want)


def sampled_weights(low, high, size):
    """RoIAlign along one axis, sample by sample."""
    weights = torch.zeros(BINS, size, dtype=torch.float64)
    extent = max(high - low, 1) / BINS
    samples = math.ceil(extent)
    for j, k in np.ndindex(BINS, samples):
        position = low + (j + (k + 0.5) / samples) * extent
        if -1 <= position <= size:
            cell, fraction = divmod(min(max(position, 0), size - 1), 1)
            weights[j, int(cell)] += (1 - fraction) / samples
            weights[j, min(int(cell) + 1, size - 1)] += fraction / samples
    return weights


@pytest.mark.parametrize("reach", [0.5, 8, 40, 400])
def test_roi_align_of_boxes_that_are_inverted_or_off_the_map(reach):
    torch.manual_seed(0)
    features = torch.randn(1, 11, 19, 2, dtype=torch.float64)
    centres = 26 * torch.rand(40, 2, dtype=torch.float64) - 4
    sizes = reach * (1.2 * torch.rand_like(centres) - 0.2)
    boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)
    aligned = roi_align(features, boxes[None])[0]
    for got, (x1, y1, x2, y2) in zip(aligned, boxes.tolist(), strict=True):
        rows, columns = sampled_weights(y1, y2, 11), sampled_weights(x1, x2, 19)
        want = torch.einsum("iy,jx,yxc->ijc", rows, columns, features[0])
        torch.testing.assert_close(got, want, rtol=0, atol=1e-12)
