"""Message passing on a junction tree, for a batch of evidence rows.

A clique's potential is never stored. It is computed one block at a time as the product of its
inputs, and each block is marginalized into the outputs while it is in the cache.

A *link* connects a clique to one input or output. Cell `c` of block `b` corresponds to the index
`START + index_maps[OUTER_MAP + b] + index_maps[INNER_MAP + c]` of `values` or `marginals`. The
links of a clique are, in order: its CPTs and evidence indicators, its children's messages, its
separator, and its output marginals. Clique 0 is the root, and parents precede their children.
"""

import math

import numpy as np

from tallybayes.kernels.interpreter import interpretable
from tallybayes.kernels.jit import Array, Index, Output, inline, kernel

# The fields of a row of `cliques`.
FIRST_LINK = 0
FIRST_CHILD_LINK = 1
SEPARATOR_LINK = 2
END_LINK = 3
BLOCK_SIZE = 4
BLOCK_COUNT = 5
PARENT = 6
PARENT_LINK = 7  # the parent's link to this clique

# The fields of a row of `links`.
START = 0
SIZE = 1  # of an upward message. The downward message follows it in `values`.
INNER_MAP = 2  # -1 if the link is constant within a block
OUTER_MAP = 3
VARIABLE = 4  # of an evidence indicator, which is skipped if it is unobserved; otherwise -1

# Semirings.
SUM_PRODUCT = 0
LOG_SUM_PRODUCT = 1
LOG_MAX_PRODUCT = 2

# cliques, links, evidence_strides, index_maps, min_products. A row of `evidence_strides` is a
# link, an always-observed variable and its stride in that link. `min_products` bounds the nonzero
# products of each clique's CPTs from below.
type TreeArrays = tuple[Array, Array, Array, Array, Array]
# values (CPTs, indicator and messages), a block buffer, one scale per clique, one start per link.
type TreeWorkspace = tuple[Array, Array, Array, Array]

_MIN_SAFE_PRODUCT = 1e-250  # a product above this bound has lost no digits to underflow


def _estimate_steps(tree: TreeArrays, semiring: int, evidence: Array, *_: object) -> float:
    """Return the interpreter's approximate step count for `propagate_evidence`."""
    if semiring != SUM_PRODUCT:  # Python's `math` rejects the infinities of the log semirings
        return math.inf
    cliques = tree[0].T.astype(float)
    steps_per_link = cliques[BLOCK_COUNT] * (cliques[BLOCK_SIZE] + 20)
    link_counts = cliques[END_LINK] - cliques[FIRST_LINK]
    return 2 * len(evidence) * float(steps_per_link @ link_counts)


@interpretable(_estimate_steps)
@kernel
def propagate_evidence(
    tree: TreeArrays,
    semiring: int,
    evidence: Array,
    weights: Array,
    workspace: TreeWorkspace,
    log_evidence: Output,
    root_posteriors: Output,
    schedule: Array,
    marginals: Output,
) -> int:
    """Run the collect pass for each row, and the distribute pass unless `marginals` is empty.

    evidence : (n_rows, n_variables) codes, with -1 for an unobserved variable.
    log_evidence : (n_rows,), receives `log P(evidence[i])`.
    root_posteriors : (n_rows, root separator size), receives the posterior of the root separator.
    schedule : (n_steps, 3), the distribute pass: a clique, and the range of links that it updates.
    marginals : accumulates `weights[i]` times the posterior of each output link.

    With SUM_PRODUCT, a row that might underflow gets NaN and adds no marginals. Returns the
    number of such rows.
    """
    cliques, links, evidence_strides, _, min_products = tree
    values, _, scales, link_starts = workspace
    root_link = links[cliques[0, SEPARATOR_LINK]]
    n_underflows = 0
    for i in range(len(evidence)):
        codes = evidence[i]
        for link in range(len(links)):
            link_starts[link] = links[link, START]
            if links[link, VARIABLE] >= 0:  # an indicator is a window on 0 ... 0 1 0 ... 0
                code = codes[links[link, VARIABLE]]
                link_starts[link] = link_starts[link] - code if code >= 0 else -1
        for index in range(len(evidence_strides)):
            shift = codes[evidence_strides[index, 1]] * evidence_strides[index, 2]
            link_starts[evidence_strides[index, 0]] += shift
        for clique_index in range(len(cliques)):
            scales[clique_index] = min_products[clique_index]
        log_evidence[i] = _collect_messages(tree, semiring, workspace)
        is_possible = math.isfinite(log_evidence[i])
        total = 0.0
        for cell in range(root_link[SIZE]):
            value = values[root_link[START] + cell]
            root_posteriors[i, cell] = (
                (value if semiring == SUM_PRODUCT else math.exp(value)) if is_possible else 1.0
            )
            total += root_posteriors[i, cell]
        for cell in range(root_link[SIZE]):
            root_posteriors[i, cell] /= total
        log_evidence[i] += math.log(total)
        n_underflows += math.isnan(log_evidence[i])
        if is_possible and len(marginals):
            _distribute_messages(tree, semiring, workspace, weights[i], schedule, marginals)
    return n_underflows


@kernel
def trace_map_assignment(tree: TreeArrays, workspace: TreeWorkspace, best_cells: Output) -> None:
    """Set `best_cells` (n_cliques,) to each clique's cell in the most probable assignment.

    Call it directly after `propagate_evidence` with one row and LOG_MAX_PRODUCT.
    """
    cliques, links, _, index_maps, _ = tree
    for clique_index in range(len(cliques)):
        clique = cliques[clique_index]
        separator = links[clique[SEPARATOR_LINK]]
        potential = workspace[1][: clique[BLOCK_SIZE]]
        best_value = -math.inf
        separator_cell = 0
        if clique_index:  # the parent's cell determines the separator's
            parent = clique[PARENT]
            block, cell = divmod(best_cells[parent], cliques[parent, BLOCK_SIZE])
            separator_cell = _get_link_cell(index_maps, links[clique[PARENT_LINK]], block, cell)
        for block in range(clique[BLOCK_COUNT]):
            first = _get_link_cell(index_maps, separator, block, 0)
            last = _get_link_cell(index_maps, separator, block, len(potential) - 1)
            if first <= separator_cell <= last and _multiply_links(
                tree,
                LOG_MAX_PRODUCT,
                workspace,
                clique_index,
                block,
                clique[SEPARATOR_LINK],
                potential,
            ):
                for cell in range(len(potential)):
                    if (
                        potential[cell] > best_value
                        and _get_link_cell(index_maps, separator, block, cell) == separator_cell
                    ):
                        best_value = potential[cell]
                        best_cells[clique_index] = block * len(potential) + cell


@inline
def _get_link_cell(index_maps: Array, link: Array, block: Index, cell: Index) -> int:
    inner_offset = np.int64(index_maps[link[INNER_MAP] + cell]) if link[INNER_MAP] >= 0 else 0
    return int(np.int64(index_maps[link[OUTER_MAP] + block]) + inner_offset)


@inline
def _collect_messages(tree: TreeArrays, semiring: int, workspace: TreeWorkspace) -> float:
    """Send messages to the root, each rescaled to a maximum of 1. Returns the total log scale.

    `scales[c]` is a lower bound on the products of clique c until it sends its message, and the
    message's original maximum afterwards.
    """
    cliques, links, _, index_maps, _ = tree
    values, block_buffer, scales, _ = workspace
    log_scale = 0.0
    scale = 1.0
    for clique_index in range(len(cliques) - 1, -1, -1):
        clique = cliques[clique_index]
        if semiring == SUM_PRODUCT and scales[clique_index] < _MIN_SAFE_PRODUCT:
            return math.nan
        separator = links[clique[SEPARATOR_LINK]]
        message = values[separator[START] : separator[START] + separator[SIZE]]
        zero = 0.0 if semiring == SUM_PRODUCT else -math.inf
        for cell in range(len(message)):
            message[cell] = zero
        potential = block_buffer[: clique[BLOCK_SIZE]]
        for block in range(clique[BLOCK_COUNT]):
            if _multiply_links(
                tree, semiring, workspace, clique_index, block, clique[SEPARATOR_LINK], potential
            ):
                target = message[index_maps[separator[OUTER_MAP] + block] :]
                _marginalize_block(semiring, potential, index_maps, separator[INNER_MAP], target)
        maximum = zero
        min_positive = math.inf
        for cell in range(len(message)):
            maximum = max(maximum, message[cell])
            min_positive = min(min_positive, message[cell] if message[cell] > 0 else math.inf)
        if maximum == zero:
            return -math.inf
        scales[clique_index] = maximum
        if semiring == SUM_PRODUCT:
            inverse = 1 / maximum
            for cell in range(len(message)):
                message[cell] *= inverse
            if clique_index:
                scales[clique[PARENT]] *= min_positive * inverse
            scale *= maximum
            if not 1e-40 < scale < 1e40:
                log_scale += math.log(scale)
                scale = 1.0
        else:
            for cell in range(len(message)):
                message[cell] -= maximum
            log_scale += maximum
    return log_scale + math.log(scale)


@inline
def _distribute_messages(
    tree: TreeArrays,
    semiring: int,
    workspace: TreeWorkspace,
    weight: float,
    schedule: Array,
    marginals: Output,
) -> None:
    """Send weighted posteriors down from the root, whose separator must be empty."""
    cliques, links, _, index_maps, _ = tree
    values, block_buffer, scales, link_starts = workspace
    values[links[cliques[0, SEPARATOR_LINK], START] + 1] = weight
    for step in range(len(schedule)):
        clique_index = schedule[step, 0]
        first_link = schedule[step, 1]
        end_link = schedule[step, 2]
        clique = cliques[clique_index]
        start = links[clique[SEPARATOR_LINK], START]
        size = links[clique[SEPARATOR_LINK], SIZE]
        upward = values[start : start + size]
        downward = values[start + size : start + 2 * size]
        for cell in range(size):  # divide the separator's posterior by the upward message
            if semiring == SUM_PRODUCT:
                downward[cell] = (
                    downward[cell] / (upward[cell] * scales[clique_index])
                    if downward[cell] > 0
                    else 0.0
                )
            elif downward[cell] > 0:
                downward[cell] = math.log(downward[cell]) - upward[cell] - scales[clique_index]
            else:
                downward[cell] = -math.inf
        link_starts[clique[SEPARATOR_LINK]] += size
        for link in range(first_link, min(end_link, clique[SEPARATOR_LINK])):
            child_message = values[link_starts[link] + links[link, SIZE] :]
            for cell in range(links[link, SIZE]):
                child_message[cell] = 0.0
        potential = block_buffer[: clique[BLOCK_SIZE]]
        for block in range(clique[BLOCK_COUNT]):
            if not _multiply_links(
                tree,
                semiring,
                workspace,
                clique_index,
                block,
                clique[SEPARATOR_LINK] + 1,
                potential,
            ):
                continue
            if semiring != SUM_PRODUCT:
                for cell in range(len(potential)):
                    potential[cell] = math.exp(potential[cell])
            for link in range(first_link, end_link):
                offset = (
                    link_starts[link]
                    + links[link, SIZE]
                    + index_maps[links[link, OUTER_MAP] + block]
                )
                if link != clique[SEPARATOR_LINK]:
                    target = values if link < clique[SEPARATOR_LINK] else marginals
                    _marginalize_block(
                        SUM_PRODUCT, potential, index_maps, links[link, INNER_MAP], target[offset:]
                    )


@inline
def _multiply_links(
    tree: TreeArrays,
    semiring: int,
    workspace: TreeWorkspace,
    clique_index: Index,
    block: Index,
    end_link: Index,
    potential: Output,
) -> bool:
    """Set `potential` to one block of the product of the clique's links before `end_link`.

    Returns False, without writing, if a link that is constant within the block is zero.
    """
    cliques, links, _, index_maps, _ = tree
    values, _, _, link_starts = workspace
    constant = 1.0 if semiring == SUM_PRODUCT else 0.0
    for link in range(cliques[clique_index, FIRST_LINK], end_link):
        if links[link, INNER_MAP] < 0 and link_starts[link] >= 0:
            value = values[link_starts[link] + index_maps[links[link, OUTER_MAP] + block]]
            constant = constant * value if semiring == SUM_PRODUCT else constant + value
    if constant == (0.0 if semiring == SUM_PRODUCT else -math.inf):
        return False
    for cell in range(len(potential)):
        potential[cell] = constant
    for link in range(cliques[clique_index, FIRST_LINK], end_link):
        if links[link, INNER_MAP] >= 0 and link_starts[link] >= 0:
            source = values[link_starts[link] + index_maps[links[link, OUTER_MAP] + block] :]
            indices = index_maps[links[link, INNER_MAP] :]
            if semiring == SUM_PRODUCT:
                for cell in range(len(potential)):
                    potential[cell] *= source[indices[cell]]
            else:
                for cell in range(len(potential)):
                    potential[cell] += source[indices[cell]]
    return True


@inline
def _marginalize_block(
    semiring: int, potential: Array, index_maps: Array, inner_map: Index, target: Output
) -> None:
    """Accumulate `potential` into `target` with the addition of `semiring`."""
    indices = index_maps[max(inner_map, 0) :]
    if semiring != SUM_PRODUCT:
        for cell in range(len(potential)):
            index = indices[cell] if inner_map >= 0 else np.uint32(0)
            smaller = min(target[index], potential[cell])
            larger = max(target[index], potential[cell])
            if semiring == LOG_SUM_PRODUCT and smaller > -math.inf:
                larger += math.log1p(math.exp(smaller - larger))
            target[index] = larger
    elif inner_map >= 0:
        for cell in range(len(potential)):
            target[indices[cell]] += potential[cell]
    else:
        total = 0.0
        for cell in range(len(potential)):
            total += potential[cell]
        target[0] += total
