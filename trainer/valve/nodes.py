"""Prunes, unpacks and walks the builder's node tables, in numba."""

import numpy as np
from numpy import uint32 as u32
from numpy.typing import NDArray

from trainer.valve.builder import COUNTS, FEATURE, GAP_LEFT, SKIP, THRESHOLD, compiled


@compiled
def prune(
    inner: NDArray[np.uint32],
    left: NDArray[np.uint32],
    cost: NDArray[np.float64],
    alpha: float,
    best: NDArray[np.float64],
    size: NDArray[np.int32],
) -> None:
    """Eq. 22: find the subtree with the least leaf cost plus `alpha` times its nodes.

    `inner` lists the splits, children first, and `left` their left children. `best` and `size`
    start as `cost` and 1, and get each node's least total and its node count.
    """
    for at in range(len(inner)):
        node, child = inner[at], left[at]
        below = best[child] + best[child + u32(1)] + 2 * alpha
        size[node] = 1 + (below < cost[node]) * (size[child] + size[child + u32(1)])
        best[node] = min(below, cost[node])


@compiled
def compact(nodes: NDArray[np.int32], size: NDArray[np.int32], kept: NDArray[np.int32]) -> None:
    """Copy into `kept` the subtree that `prune` found, level by level."""
    kept[0, SKIP], end = 0, 1  # until its turn, a node's SKIP says where it comes from
    for at in range(len(kept)):
        node = kept[at, SKIP]
        for column in range(nodes.shape[1]):
            kept[at, column] = nodes[node, column]
        kept[at, SKIP] = 0
        if size[node] > 1:
            kept[at, SKIP] = end - at
            kept[end, SKIP] = node + nodes[node, SKIP]
            kept[end + 1, SKIP] = node + nodes[node, SKIP] + 1
            end += 2


@compiled
def unpack(
    nodes: NDArray[np.int32],
    whole: int,
    feature: NDArray[np.int32],
    threshold_bits: NDArray[np.int32],
    skip: NDArray[np.int32],
    gap_left: NDArray[np.bool_],
    votes: NDArray[np.uint16],
) -> None:
    """Split the node table into columns, with counts as frequencies that sum to `whole`."""
    for node in range(len(nodes)):
        feature[node], threshold_bits[node] = nodes[node, FEATURE], nodes[node, THRESHOLD]
        skip[node], gap_left[node] = nodes[node, SKIP], nodes[node, GAP_LEFT]
        size = running = given = 0
        for label in range(votes.shape[1]):
            size += nodes[node, COUNTS + label]
        scale = whole / size
        for label in range(votes.shape[1]):
            running += nodes[node, COUNTS + label]
            votes[node, label] = int(running * scale + 0.5) - given
            given += votes[node, label]


@compiled
def walk(
    rows: NDArray[np.float32],
    roots: NDArray[np.int32],
    feature: NDArray[np.int32],
    threshold: NDArray[np.float32],
    skip: NDArray[np.int32],
    gap_left: NDArray[np.bool_],
    votes: NDArray[np.uint16],
    totals: NDArray[np.uint32],
) -> None:
    """Add to `totals` (rows, classes) the votes of the leaves that `rows` reach."""
    for root in roots:
        for row in range(len(rows)):
            node = u32(root)
            while skip[node]:
                value = rows[row, u32(feature[node])]
                right = (value > threshold[node]) | ((value != value) & ~gap_left[node])
                node = u32(node + skip[node] + right)
            for label in range(votes.shape[1]):
                totals[row, label] += votes[node, label]
