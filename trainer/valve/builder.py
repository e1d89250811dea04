"""Grows, prunes and walks trees, in numba.

A node's rows stay sorted by class, so that counting a class is one branch-free run, and four
candidate splits share each run. Indices are unsigned where it spares numba a sign check.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy import uint32 as u32
from numpy import uint64 as u64
from numpy.typing import NDArray

# Columns of the node table. The class counts fill the rest of a row.
FEATURE, THRESHOLD, SKIP, GAP_LEFT, COUNTS = range(5)
MAX_DEPTH = 60  # within what C compilers, and m2cgen's recursion, take as nested blocks
_LANES = 4
_ROUNDS = 3  # draws of candidates before a node whose splits all break the leaf size is closed
_LARGEST = np.finfo(np.float32).max

# These functions allocate nothing, so they can do without numba's reference counting.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_compiled = njit(cache=True, **_OPTIONS)
_UNCALLED: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_helper = njit(forceinline=True, **_OPTIONS, **_UNCALLED)


class Criterion(NamedTuple):
    """The loss of a child with class counts n, which a split minimises over both children.

    Default: sum_{i<j} pairs_ij n_i n_j / sum_i weights_i n_i.
    Paper (Eq. 20): sum_i n_i * sum_i weights_i n_i.
    """

    paper: bool
    weights: NDArray[np.float64]  # (classes,)
    pairs: NDArray[np.float64]  # (classes, classes)


class Workspace(NamedTuple):
    """One thread's buffers."""

    nodes: NDArray[np.int32]  # (most nodes, COUNTS + classes)
    rows: NDArray[np.uint32]  # each node owns a stretch, sorted by class
    spare: NDArray[np.uint32]
    features: NDArray[np.uint32]  # those known to be constant in the node come first
    stack: NDArray[np.int64]  # node, first row, depth, constant features
    present: NDArray[np.uint32]  # the classes in the node
    edges: NDArray[np.uint32]  # where each present class starts in `rows`
    candidates: NDArray[np.uint32]
    cuts: NDArray[np.float32]
    left: NDArray[np.int32]  # (candidates, present classes) rows that go left
    state: NDArray[np.uint64]


def workspace(n_rows: int, n_features: int, n_classes: int, min_leaf: int) -> Workspace:
    lanes = n_features + _LANES
    return Workspace(
        np.empty((2 * (n_rows // min_leaf) + 1, COUNTS + n_classes), np.int32),
        np.empty(n_rows, np.uint32),
        np.empty(n_rows, np.uint32),
        np.empty(n_features, np.uint32),
        np.empty((MAX_DEPTH + 2, 4), np.int64),
        np.empty(n_classes, np.uint32),
        np.empty(n_classes + 1, np.uint32),
        np.zeros(lanes, np.uint32),
        np.zeros(lanes, np.float32),
        np.empty((lanes, n_classes), np.int32),
        np.empty(1, np.uint64),
    )


@_helper
def _below(state: Any, bound: Any) -> Any:
    """A random integer under `bound`, from the high bits of Knuth's 64-bit generator."""
    state[0] = state[0] * u64(6364136223846793005) + u64(1442695040888963407)
    return ((state[0] >> u64(32)) * u64(bound)) >> u64(32)


@_helper
def _draw_cut(values: Any, work: Any, n_present: Any) -> Any:
    """A threshold between two rows of different classes, or NaN if the column is constant.

    Drawing from rows, not from the range, follows the data however heavy its tails.
    """
    rows, edges, state = work.rows, work.edges, work.state
    first, size = edges[0], edges[n_present] - edges[0]
    one = _below(state, n_present)
    start, count = edges[one], edges[one + u64(1)] - edges[one]
    a = values[rows[start + _below(state, count)]]
    at = first + _below(state, size - count)
    at += count * u64(at >= start)
    b = values[rows[at]]
    if not (a < b or a > b):
        for _ in range(size):
            if a != b and (a == a or b == b):
                break
            at = at + u64(1) if at + u64(1) < first + size else u64(first)
            b = values[rows[at]]
        else:
            return np.float32(np.nan)
        if a != a or b != b:
            return _LARGEST  # parts the gaps from the values
    low, high = np.float64(min(a, b)), np.float64(max(a, b))
    cut = np.float32(low + (high - low) * (_below(state, 2**24) / 2**24))
    return cut if cut < high else np.float32(low)


@_helper
def _count_left(columns: Any, work: Any, n_present: Any, n_candidates: Any) -> None:
    rows, chosen, cuts = work.rows, work.candidates, work.cuts
    for lane in range(0, n_candidates, _LANES):
        x0, x1 = columns[chosen[lane]], columns[chosen[lane + 1]]
        x2, x3 = columns[chosen[lane + 2]], columns[chosen[lane + 3]]
        t0, t1, t2, t3 = cuts[lane], cuts[lane + 1], cuts[lane + 2], cuts[lane + 3]
        for k in range(n_present):
            n0 = n1 = n2 = n3 = 0
            for at in range(work.edges[k], work.edges[k + 1]):
                row = rows[at]
                n0 += x0[row] <= t0
                n1 += x1[row] <= t1
                n2 += x2[row] <= t2
                n3 += x3[row] <= t3
            work.left[lane, k], work.left[lane + 1, k] = n0, n1
            work.left[lane + 2, k], work.left[lane + 3, k] = n2, n3


@_helper
def _add_gaps(values: Any, work: Any, n_present: Any, lane: Any) -> bool:
    """Count the candidate's gaps as going left. Returns whether it has any."""
    total = 0
    for k in range(n_present):
        gaps = 0
        for at in range(work.edges[k], work.edges[k + 1]):
            gaps += values[work.rows[at]] != values[work.rows[at]]
        work.left[lane, k] += gaps
        total += gaps
    return total > 0


@_helper
def _loss(criterion: Any, work: Any, n_present: Any, lane: Any, min_leaf: Any) -> Any:
    left, edges = work.left[lane], work.edges
    n_left = n_right = weight_left = weight_right = mixed_left = mixed_right = 0.0
    for i in range(n_present):
        label = work.present[i]
        here = np.float64(left[i])
        there = np.float64(edges[i + 1]) - edges[i] - here
        n_left += here
        n_right += there
        weight_left += criterion.weights[label] * here
        weight_right += criterion.weights[label] * there
        for j in range(i):
            pair = criterion.pairs[label, work.present[j]]
            mixed_left += pair * here * left[j]
            mixed_right += pair * there * (np.float64(edges[j + 1]) - edges[j] - left[j])
    if min(n_left, n_right) < min_leaf:
        return np.inf
    if criterion.paper:
        return n_left * weight_left + n_right * weight_right
    return mixed_left / weight_left + mixed_right / weight_right


@_helper
def _partition(values: Any, cut: Any, gap_left: Any, work: Any, n_present: Any, child: Any) -> Any:
    """Move the left child's rows to the front, keeping their order. Returns how many they are."""
    rows, spare, nodes = work.rows, work.spare, work.nodes
    nodes[child, :] = 0
    nodes[child + 1, :] = 0
    front, back = u64(work.edges[0]), u64(0)
    for k in range(n_present):
        front_before, back_before = front, back
        for at in range(work.edges[k], work.edges[k + 1]):
            row = rows[at]
            goes_left = (values[row] <= cut) | (gap_left & (values[row] != values[row]))
            rows[front] = row
            spare[back] = row
            front += u64(goes_left)
            back += u64(1) - u64(goes_left)
        nodes[child, COUNTS + work.present[k]] = front - front_before
        nodes[child + 1, COUNTS + work.present[k]] = back - back_before
    for at in range(back):
        rows[front + at] = spare[at]
    return np.int64(front - work.edges[0])


@_compiled
def grow(
    columns: NDArray[np.float32],
    has_gaps: NDArray[np.bool_],
    class_counts: NDArray[np.intp],
    criterion: Criterion,
    max_features: int,
    min_leaf: int,
    seed: int,
    work: Workspace,
) -> int:
    """Grow one tree into `work.nodes` and return its node count.

    `columns` is (features, rows), with the rows sorted by class.
    """
    nodes, stack, features = work.nodes, work.stack, work.features
    n_features = len(features)
    work.state[0] = seed
    for row in range(len(work.rows)):
        work.rows[row] = row
    for feature in range(n_features):
        features[feature] = feature
    nodes[0, :] = 0
    for label in range(len(class_counts)):
        nodes[0, COUNTS + label] = class_counts[label]
    stack[0, :] = 0
    n_nodes = pending = 1
    while pending:
        pending -= 1
        node, first = stack[pending, 0], stack[pending, 1]
        depth, constant = stack[pending, 2], stack[pending, 3]
        n_present, end = np.int64(0), first
        for label in range(len(class_counts)):
            work.present[n_present], work.edges[n_present] = label, end
            end += nodes[node, COUNTS + label]
            n_present += nodes[node, COUNTS + label] > 0
        work.edges[n_present] = end
        if n_present < 2 or end - first < 2 * min_leaf or depth == MAX_DEPTH:
            continue

        best, best_feature, best_cut = np.inf, u32(0), np.float32(0)
        gap_left = learned_gaps = False
        for _ in range(_ROUNDS):
            drawn = np.int64(0)
            while drawn < max_features and constant + drawn < n_features:
                slot = constant + drawn
                pick = slot + np.int64(_below(work.state, n_features - slot))
                chosen = features[pick]
                features[pick], features[slot] = features[slot], chosen
                cut = _draw_cut(columns[chosen], work, n_present)
                if cut == cut:
                    work.candidates[drawn], work.cuts[drawn] = chosen, cut
                    drawn += 1
                else:
                    features[slot], features[constant] = features[constant], chosen
                    constant += 1
            _count_left(columns, work, n_present, drawn)
            for lane in range(drawn):
                chosen, with_gaps = work.candidates[lane], False
                while True:  # gaps to the right, and then to the left if there are any
                    loss = _loss(criterion, work, n_present, lane, min_leaf)
                    better = loss < best
                    if better:
                        best, best_feature, best_cut = loss, chosen, work.cuts[lane]
                        gap_left = learned_gaps = with_gaps
                    if with_gaps or not has_gaps[chosen]:
                        break
                    with_gaps = _add_gaps(columns[chosen], work, n_present, lane)
                    if not with_gaps:
                        break
                    learned_gaps |= better
            if best < np.inf:
                break
        else:
            continue

        n_left = _partition(columns[best_feature], best_cut, gap_left, work, n_present, n_nodes)
        nodes[node, FEATURE] = best_feature
        nodes[node, THRESHOLD] = np.float32(best_cut).view(np.int32)
        nodes[node, SKIP] = n_nodes - node
        nodes[node, GAP_LEFT] = gap_left if learned_gaps else 2 * n_left >= end - first
        for side in range(2):
            stack[pending, 0], stack[pending, 1] = n_nodes + side, first + side * n_left
            stack[pending, 2], stack[pending, 3] = depth + 1, constant
            pending += 1
        n_nodes += 2
    return n_nodes


@_compiled
def prune(
    skip: NDArray[np.int32],
    cost: NDArray[np.float64],
    alpha: float,
    best: NDArray[np.float64],
    splits: NDArray[np.bool_],
    kept: NDArray[np.bool_],
) -> None:
    """Eq. 22: mark the subtree with the least leaf cost plus `alpha` times its nodes."""
    for node in range(len(skip) - 1, -1, -1):
        child = node + skip[node]
        below = best[child] + best[child + 1] if skip[node] else np.inf
        splits[node] = below < cost[node]
        best[node] = min(below, cost[node]) + alpha
    kept[0] = True
    for node in range(len(skip)):
        if skip[node]:
            splits[node] &= kept[node]
            kept[node + skip[node]] = kept[node + skip[node] + 1] = splits[node]


@_compiled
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


@_compiled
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
