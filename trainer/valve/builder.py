"""Grows one tree, in numba.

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
_NO_GAPS, _GAPS_LEFT, _GAPS_RIGHT = range(3)
_LANES = 4
_SAMPLE = (
    128  # a class's rows, per row of leaf size, that suffice to rank a large node's candidates
)
_ROUNDS = 3  # draws of candidates before a node whose splits all break the leaf size is closed
_LARGEST = np.finfo(np.float32).max

# These functions allocate nothing, so they can do without numba's reference counting.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
compiled = njit(cache=True, **_OPTIONS)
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
def _count_left(columns: Any, work: Any, n_present: Any, n_candidates: Any, most: Any) -> Any:
    """Count each class's rows that go left, or estimate that from about `most` of them.

    Returns the greatest number of rows that one counted row stands for.
    """
    rows, chosen, cuts, left = work.rows, work.candidates, work.cuts, work.left
    widest = u32(1)
    for k in range(n_present):
        start, size = u64(work.edges[k]), u32(work.edges[k + 1] - work.edges[k])
        stride = u32(size // most) if size > 2 * most else u32(1)
        counted = u32(size // stride) if stride > 1 else size
        widest = max(widest, u32(stride + (stride > 1)))
        for lane in range(0, n_candidates, _LANES):
            x0, x1 = columns[chosen[lane]], columns[chosen[lane + 1]]
            x2, x3 = columns[chosen[lane + 2]], columns[chosen[lane + 3]]
            t0, t1, t2, t3 = cuts[lane], cuts[lane + 1], cuts[lane + 2], cuts[lane + 3]
            n0 = n1 = n2 = n3 = 0
            for step in range(counted):
                row = rows[start + u64(step) * stride]
                n0 += x0[row] <= t0
                n1 += x1[row] <= t1
                n2 += x2[row] <= t2
                n3 += x3[row] <= t3
            left[lane, k], left[lane + 1, k], left[lane + 2, k], left[lane + 3, k] = n0, n1, n2, n3
        if stride > 1:
            for lane in range(n_candidates):
                left[lane, k] = np.int64(left[lane, k]) * size // counted
    return widest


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
def _best(
    columns: Any,
    has_gaps: Any,
    criterion: Any,
    work: Any,
    n_present: Any,
    drawn: Any,
    min_leaf: Any,
) -> Any:
    """The candidate with the least loss, or -1 if none is allowed, and where its gaps go."""
    least, best, gaps = np.inf, -1, _NO_GAPS
    for lane in range(drawn):
        feature = work.candidates[lane]
        loss, way = _loss(criterion, work, n_present, lane, min_leaf), _NO_GAPS
        if has_gaps[feature] and _add_gaps(columns[feature], work, n_present, lane):
            other = _loss(criterion, work, n_present, lane, min_leaf)
            loss, way = min(loss, other), _GAPS_LEFT if other < loss else _GAPS_RIGHT
        if loss < least:
            least, best, gaps = loss, lane, way
    return best, gaps


@_helper
def _place(
    row: Any, value: Any, cut: Any, gap_left: Any, rows: Any, spare: Any, front: Any, back: Any
) -> Any:
    """Write the row to both sides and advance one of them, which needs no branch."""
    goes_left = u64((value <= cut) | (gap_left & (value != value)))
    rows[front] = spare[back] = row
    return front + goes_left, back + u64(1) - goes_left


@_helper
def _partition(values: Any, cut: Any, gap_left: Any, work: Any, n_present: Any, child: Any) -> Any:
    """Move the left child's rows to the front, keeping their order. Returns how many they are."""
    rows, spare, nodes = work.rows, work.spare, work.nodes
    nodes[child, :] = 0
    nodes[child + 1, :] = 0
    front, back = u64(work.edges[0]), u64(0)
    for k in range(n_present):
        front_before, back_before = front, back
        at, end = u64(work.edges[k]), u64(work.edges[k + 1])
        # Four loads before any store: a load may have to wait until earlier stores have addresses.
        while at + u64(4) <= end:
            a, b, c, d = rows[at], rows[at + u64(1)], rows[at + u64(2)], rows[at + u64(3)]
            xa, xb, xc, xd = values[a], values[b], values[c], values[d]
            front, back = _place(a, xa, cut, gap_left, rows, spare, front, back)
            front, back = _place(b, xb, cut, gap_left, rows, spare, front, back)
            front, back = _place(c, xc, cut, gap_left, rows, spare, front, back)
            front, back = _place(d, xd, cut, gap_left, rows, spare, front, back)
            at += u64(4)
        for last in range(at, end):
            row = rows[last]
            front, back = _place(row, values[row], cut, gap_left, rows, spare, front, back)
        nodes[child, COUNTS + work.present[k]] = front - front_before
        nodes[child + 1, COUNTS + work.present[k]] = back - back_before
    for moved in range(back):
        rows[front + moved] = spare[moved]
    return np.int64(front - work.edges[0])


@compiled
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

        lane, gaps = np.int64(-1), np.int64(_NO_GAPS)
        for _ in range(_ROUNDS):
            drawn, most = np.int64(0), np.int64(_SAMPLE * min_leaf)
            while drawn < max_features and constant + drawn < n_features:
                slot = constant + drawn
                pick = slot + np.int64(_below(work.state, n_features - slot))
                chosen = features[pick]
                features[pick], features[slot] = features[slot], chosen
                cut = _draw_cut(columns[chosen], work, n_present)
                if cut == cut:
                    work.candidates[drawn], work.cuts[drawn] = chosen, cut
                    drawn += 1
                    most = end if has_gaps[chosen] else most
                else:
                    features[slot], features[constant] = features[constant], chosen
                    constant += 1
            while True:
                widest = _count_left(columns, work, n_present, drawn, most)
                lane, gaps = _best(columns, has_gaps, criterion, work, n_present, drawn, min_leaf)
                if widest == 1:
                    break
                # An estimate stands only if it proves that both children are large enough.
                n_left = work.left[max(lane, 0), :n_present].sum()
                if (
                    lane >= 0
                    and min(n_left, end - first - n_left) >= (min_leaf + n_present) * widest
                ):
                    break
                most = end
            if lane >= 0:
                break
        else:
            continue

        best_feature, best_cut = work.candidates[lane], work.cuts[lane]
        gap_left = gaps == _GAPS_LEFT
        n_left = _partition(columns[best_feature], best_cut, gap_left, work, n_present, n_nodes)
        nodes[node, FEATURE] = best_feature
        nodes[node, THRESHOLD] = np.float32(best_cut).view(np.int32)
        nodes[node, SKIP] = n_nodes - node
        nodes[node, GAP_LEFT] = 2 * n_left >= end - first if gaps == _NO_GAPS else gap_left
        for side in range(2):
            stack[pending, 0], stack[pending, 1] = n_nodes + side, first + side * n_left
            stack[pending, 2], stack[pending, 3] = depth + 1, constant
            pending += 1
        n_nodes += 2
    return n_nodes
