"""Growing a tree, while its donors and recipients are passed down to their leaves."""

import math

import numpy as np

from fastmc_kernels.compiler.jit import Generator, Indices, inlined, routine, unsigned
from fastmc_kernels.sampling.truncated import random_index
from fastmc_kernels.trees.grower import NO_PREDICTOR, RANK_SHIFT, Grower, Rules, case_of
from fastmc_kernels.trees.splits import (
    NO_SPLIT,
    Contest,
    cut_classes,
    cut_numbers,
    describe_classes,
    describe_numbers,
)
from fastmc_kernels.trees.subsets import cut_levels

_TIE = 1e-9  # of a node's impurity


@routine
def _plant(grower: Grower) -> None:
    """The root has every donor and recipient, and in its lists the donors that have weight."""
    n, root, listed = len(grower.y), grower.nodes[0], 0
    for t in range(len(grower.levels)):
        out, listed = grower.lists[0, t], 0
        for entry in grower.ranked[t]:
            out[unsigned(listed)] = entry
            listed += grower.weight[case_of(entry)] > 0.0
    for i in range(len(grower.recipients)):
        grower.recipients[i] = n + i
    root.predictor, root.layer, root.start, root.stop = NO_PREDICTOR, 0, 0, listed
    root.first_donor, root.donors, root.first_recipient, root.recipients = 0, n, 0, len(grower.recipients)


@inlined
def _search(
    rng: Generator | None, grower: Grower, node: np.record, candidates: int, contest: Contest, bar: float
) -> int:
    """Put the best split above `bar` in the node, if there is one; returns its cut.

    A predictor that is constant in the node is no candidate. Otherwise factors would stunt a forest's trees.
    """
    shuffled, best, tried = grower.shuffled, NO_SPLIT, 0
    for k in range(len(shuffled)):
        if tried == candidates:
            break
        if rng is not None and candidates < len(shuffled):
            other = k + random_index(rng, len(shuffled) - k)
            shuffled[k], shuffled[other] = shuffled[other], shuffled[k]
        t = shuffled[k]
        entries = grower.lists[node.layer, t][node.start : node.stop]
        if entries[0] >> RANK_SHIFT == entries[-1] >> RANK_SHIFT:
            continue
        tried += 1
        if grower.levels[t] > 2:
            cut, bar = cut_levels(grower, t, entries, contest, bar)
        elif grower.classes:
            cut, bar = cut_classes(grower, entries, contest, bar)
        else:
            cut, bar = cut_numbers(grower, entries, contest, bar)
        best, node.predictor = (best, node.predictor) if cut == NO_SPLIT else (cut, t)
    node.gain = bar - contest.margin
    return best


@routine
def _pass_down(grower: Grower, node: np.record, cases: Indices, are_donors: bool) -> int:
    """Move the cases that go left to the front; returns how many they are."""
    values, is_factor, left = grower.x[node.predictor], grower.levels[node.predictor] > 2, 0
    threshold = node.threshold
    for i in range(len(cases)):
        case = cases[i]
        goes_left = (
            grower.factor.goes_left[unsigned(values[case])] if is_factor else values[case] <= threshold
        )
        if are_donors:
            grower.is_left[case] = goes_left
        cases[i] = cases[unsigned(left)]
        cases[unsigned(left)] = case
        left += goes_left
    return left


@routine
def _divide_lists(grower: Grower, node: np.record, middle: int) -> None:
    source, target = grower.lists[node.layer], grower.lists[1 - node.layer]
    start, stop = node.start, node.stop
    for t in range(len(source)):
        left, right = start, middle
        for i in range(start, stop):
            entry = source[t, unsigned(i)]
            is_left = grower.is_left[case_of(entry)]
            target[t, unsigned(left if is_left else right)] = entry
            left, right = left + is_left, right + 1 - is_left


@inlined
def _may_split(node: np.record, size: float, rules: Rules) -> bool:
    is_large = (size > rules.node_size) & (size >= 2.0 * rules.leaf_size) & (node.stop - node.start > 1)
    return is_large & (rules.whole | (node.recipients > 0))


@inlined
def _divide(grower: Grower, node: np.record, cut: int) -> float:
    """Give the node's two children their cases; returns the size of the left one."""
    entries, factor = grower.lists[node.layer, node.predictor][node.start : node.stop], grower.factor
    chosen = factor.chosen[: cut if grower.levels[node.predictor] > 2 else 0]
    node.threshold = math.nan
    if len(chosen) == 0:
        values = grower.x[node.predictor]
        below, above = values[case_of(entries[cut])], values[case_of(entries[cut + 1])]
        middle = 0.5 * below + 0.5 * above
        node.threshold = middle if middle < above else below
    for code in chosen:
        factor.goes_left[code] = True
    donors = _pass_down(grower, node, grower.donors[node.first_donor :][: node.donors], True)
    recipients = _pass_down(grower, node, grower.recipients[node.first_recipient :][: node.recipients], False)
    for code in chosen:
        factor.goes_left[code] = False

    listed, size = 0, 0.0
    for case in grower.donors[node.first_donor :][:donors]:
        listed, size = listed + (grower.weight[case] > 0.0), size + grower.weight[case]
    left, right = grower.nodes[node.left], grower.nodes[node.left + 1]
    left.predictor = right.predictor = NO_PREDICTOR
    left.layer = right.layer = 1 - node.layer
    left.start, left.stop, right.start, right.stop = (
        node.start,
        node.start + listed,
        node.start + listed,
        node.stop,
    )
    left.first_donor, right.first_donor = node.first_donor, node.first_donor + donors
    left.donors, right.donors = donors, node.donors - donors
    left.first_recipient, right.first_recipient = node.first_recipient, node.first_recipient + recipients
    left.recipients, right.recipients = recipients, node.recipients - recipients
    return size


@routine
def grow(rng: Generator | None, grower: Grower, rules: Rules) -> int:
    """Grow a tree on the present weights into `grower.nodes`; returns how many those are.

    Only a choice of candidates needs `rng`.
    """
    _plant(grower)
    nodes, pending, grown, root_impurity = grower.nodes, grower.pending, 1, 0.0
    pending[0], waiting = 0, int(nodes[0].stop > 1)
    while waiting:
        waiting -= 1
        node = nodes[pending[waiting]]
        entries = grower.lists[node.layer, 0][node.start : node.stop]
        size, impurity = (
            describe_classes(grower, entries) if grower.classes else describe_numbers(grower, entries)
        )
        root_impurity = max(root_impurity, impurity)
        contest = Contest(size, rules.leaf_size, _TIE * impurity)
        bar = max(rules.min_gain * root_impurity - contest.margin, contest.margin)
        if impurity <= bar or not _may_split(node, size, rules):
            continue
        cut = _search(rng, grower, node, rules.candidates, contest, bar)
        if cut == NO_SPLIT:
            continue
        node.left, node.gain, before = grown, node.gain / root_impurity, waiting
        left_size = _divide(grower, node, cut)
        pending[waiting] = grown + 1
        waiting += _may_split(nodes[grown + 1], size - left_size, rules)
        pending[waiting] = grown
        waiting += _may_split(nodes[grown], left_size, rules)
        if waiting > before:
            _divide_lists(grower, node, nodes[grown].stop)
        grown += 2
    return grown
