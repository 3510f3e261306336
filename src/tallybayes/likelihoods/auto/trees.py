"""The numeric and categorical columns of `AutoNB`, as a weighted sum of tree splits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tallybayes.kernels.auto_trees import add_node_scores, count_nodes
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import split_range
from tallybayes.likelihoods.arithmetic import reindex_rows, subtract_counts
from tallybayes.likelihoods.auto.codebook import (
    FIRST_CODE,
    MISSING_CODE,
    UNKNOWN_CODE,
    Codebook,
    iter_columns,
    read_numeric_column,
)
from tallybayes.likelihoods.auto.components import (
    AdditiveComponent,
    AdditiveLikelihood,
    ComponentForm,
)
from tallybayes.likelihoods.auto.discriminant import LinearDiscriminant, stack_features
from tallybayes.likelihoods.auto.splits import (
    ROOT,
    ROOT_NODE_COUNT,
    SplitRouter,
    TreeSplit,
    build_root_children,
    compute_root_probabilities,
    fit_trend,
)
from tallybayes.likelihoods.auto.summary import summarize_split
from tallybayes.likelihoods.auto.validation import is_finite_array
from tallybayes.likelihoods.base import Predictor, SufficientStatistics
from tallybayes.likelihoods.contributions import (
    MISSING,
    UNSEEN,
    USED,
    ColumnContributions,
    Contributions,
    FeatureKey,
    RankedFeatures,
)
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.statistics import KeyedCounts
from tallybayes.likelihoods.summary import ColumnSummary, get_rows_per_weight
from tallybayes.likelihoods.top_features import rank_bin_ranges, rank_counts
from tallybayes.likelihoods.validation import (
    require,
    require_counts,
    require_type,
    require_within_class_weights,
)
from tallybayes.preprocessing.category_index import CategoryIndex
from tallybayes.preprocessing.encoding import (
    FactorizedColumn,
    factorize_categories,
    find_category_code,
)
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.utils.serialization import serializable

_ROWS_PER_BLOCK = 1 << 15


@serializable("tree_node_statistics", "counts", "cross_products", "unseen_categories")
@dataclass
class TreeNodeStatistics(SufficientStatistics):
    """Weighted class counts of every tree node."""

    counts: Array  # (class_count, node_count), through all splits
    cross_products: Array  # of the discriminant's features, pooled over classes
    unseen_categories: KeyedCounts[CategoryIndex]  # categories first seen after `fit`

    def reindex_classes(self, sources: Array) -> Self:
        """Reindex the counts. The cross products do not depend on the class."""
        return type(self)(
            reindex_rows(self.counts, sources),
            self.cross_products.copy(),
            self.unseen_categories.reindex_classes(sources),
        )

    def add(self, other: Self) -> None:
        """Add the counts and cross products of `other` in place."""
        self.counts += other.counts
        self.cross_products += other.cross_products
        self.unseen_categories.add(other.unseen_categories)

    def subtract(self, other: Self) -> Self:
        """Return the difference. Without remaining rows, the cross products are exactly 0."""
        counts = subtract_counts(self.counts, other.counts)
        cross_products = (self.cross_products - other.cross_products) * counts.any()
        unseen_categories = self.unseen_categories.subtract(other.unseen_categories)
        return type(self)(counts, cross_products, unseen_categories)

    def prune(self, max_key_count: int) -> bool:
        """Limit the number of categories first seen after `fit`."""
        return self.unseen_categories.prune(max_key_count)


@serializable("additive_tree_likelihood", "columns", "codebooks", "splits", "unit_weight")
@dataclass(frozen=True, eq=False)
class AdditiveTreeLikelihood(AdditiveLikelihood[TreeNodeStatistics]):
    """A sum of weighted tree splits. A column that no split uses has no effect."""

    missing_is_informative = True

    codebooks: tuple[Codebook, ...]
    splits: tuple[TreeSplit, ...]
    unit_weight: float  # the sample weight of a typical row

    @cached_property
    def router(self) -> SplitRouter:
        """The splits in the layout of the kernel."""
        return SplitRouter(self.splits)

    @cached_property
    def lda_features(self) -> dict[int, Array]:
        """The feature tables of the linear discriminant, by split index."""
        return {
            index: split.lda_features
            for index, split in enumerate(self.splits)
            if split.lda_features is not None
        }

    def get_kind(self, column_index: int) -> str:
        """Return "quantile" for every numeric column, or else "categorical"."""
        return "quantile" if self.codebooks[column_index].is_numeric else "categorical"

    def estimate_work(self, table: InputTable) -> int:
        """Return a low estimate, because each task pays a high fixed cost per column."""
        return table.row_count * len(self.columns) // 4

    def get_categories(self, statistics: TreeNodeStatistics) -> dict[int, tuple[str, ...]]:
        """Return the categories of the used columns, including those first seen after `fit`."""
        unseen = statistics.unseen_categories.keys.group_by_column(len(self.columns))
        return {
            self.columns[index]: (*self.codebooks[index].categories, *unseen[index])
            for index in self.router.columns
            if not self.codebooks[index].is_numeric
        }

    def summarize_columns(
        self, statistics: TreeNodeStatistics, class_totals: Array
    ) -> dict[int, ColumnSummary]:
        """Summarize each column that has a root split, from the one with the most nodes."""
        factors = get_rows_per_weight(class_totals)
        unseen = statistics.unseen_categories
        unseen_counts = factors @ unseen.counts
        new_ids = unseen.keys.group_by_column(len(self.columns))
        roots = [index for index, split in enumerate(self.splits) if split.parent == ROOT]
        roots.sort(key=lambda index: self.splits[index].node_count)
        return {
            self.columns[column]: summarize_split(
                self.codebooks[column],
                self.splits[index],
                factors @ statistics.counts[:, self.router.get_node_slice(index)],
                {name: unseen_counts[key_id] for name, key_id in new_ids[column].items()},
            )
            for column, index in {self.splits[index].column: index for index in roots}.items()
        }

    def compute_split_paths(self) -> list[tuple[int, ...]]:
        """Return the distinct columns from the root to each split, ending with its own column."""
        paths: list[tuple[int, ...]] = []
        for split in self.splits:
            parent_path = () if split.parent == ROOT else paths[split.parent]
            other_columns = (column for column in parent_path if column != split.column)
            paths.append((*other_columns, split.column))
        return paths

    def get_components(self) -> list[AdditiveComponent]:
        """Return one component for each split with positive weight."""
        return [
            AdditiveComponent(
                [self.columns[index] for index in path], *self._get_form(split), split.weight
            )
            for split, path in zip(self.splits, self.compute_split_paths(), strict=True)
            if split.weight > 0
        ]

    def _get_form(self, split: TreeSplit) -> tuple[ComponentForm, int | None]:
        if split.lda_features is not None:
            return "joint_trend", None
        codebook = self.codebooks[split.column]
        if split.normal_scores is not None:
            return "trend", None
        branch_count = int(split.branches.max()) + 1 - FIRST_CODE
        if codebook.is_numeric:
            return "bins", branch_count
        is_grouped = branch_count < len(codebook.categories)
        return "groups_of_categories" if is_grouped else "categories", branch_count

    def encode_table(
        self,
        table: InputTable,
        weights: Array | None = None,
        on_categories: Callable[[int, FactorizedColumn], None] | None = None,
    ) -> Array:
        """Return the codes of the used columns, with one row for each of `router.columns`.

        Unused numeric columns are validated too. `on_categories` receives the index and the values
        of each used categorical column.
        """
        code_rows = self.router.code_rows
        codes = np.empty((len(code_rows), table.row_count), np.int32)
        sources = zip(self.codebooks, iter_columns(table), strict=True)
        for index, (codebook, (source, source_index)) in enumerate(sources):
            if codebook.is_numeric:
                values = read_numeric_column(source, source_index, weights)
                if index in code_rows:
                    codes[code_rows[index]] = codebook.encode_numbers(values)
            elif index in code_rows:
                column = codebook.round_categories(
                    factorize_categories(source, source_index, weights)
                )
                codes[code_rows[index]] = codebook.encode_categories(column)
                if on_categories:
                    on_categories(index, column)
        return codes

    def create_statistics(self, class_count: int) -> TreeNodeStatistics:
        """Return zero counts for every node."""
        feature_count = sum(map(len, self.lda_features.values()))
        return TreeNodeStatistics(
            np.zeros((class_count, self.router.node_count)),
            np.zeros((feature_count, feature_count)),
            KeyedCounts.from_keys(CategoryIndex(), class_count),
        )

    def compute_statistics(self, table: InputTable, labels: EncodedLabels) -> TreeNodeStatistics:
        """Count the rows in blocks, which bounds the memory of their codes."""
        statistics = self.create_statistics(len(labels.classes))
        for start, stop in split_range(table.row_count, table.row_count // _ROWS_PER_BLOCK):
            block = table.slice_rows(start, stop).subset_columns(self.columns)
            self._count_block(block, labels[start:stop], statistics)
        statistics.unseen_categories = statistics.unseen_categories.drop_unused_keys()
        return statistics

    def _count_block(
        self, table: InputTable, labels: EncodedLabels, statistics: TreeNodeStatistics
    ) -> None:
        weights = _get_row_weights(labels)
        unseen = statistics.unseen_categories

        def count_unseen_categories(column_index: int, column: FactorizedColumn) -> None:
            known_categories = self.codebooks[column_index].category_codes
            value_codes = [find_category_code(known_categories, name, -1) for name in column.values]
            is_unseen = np.array(value_codes) < 0
            if not is_unseen.any():
                return
            value_keys = np.zeros(len(column.values), np.int32)
            value_keys[is_unseen] = unseen.keys.add(
                (column_index, column.values[index]) for index in np.flatnonzero(is_unseen)
            )
            unseen.reserve_capacity()
            row_mask = is_unseen[column.codes]
            row_keys = value_keys[column.codes[row_mask]]
            np.add.at(unseen.counts, (labels.codes[row_mask], row_keys), weights[row_mask])
            np.add.at(unseen.row_counts, row_keys, np.ceil(weights[row_mask]))

        codes = self.encode_table(table, labels.weights, count_unseen_categories)
        self.count_codes(codes, labels, statistics)

    def count_codes(
        self, codes: Array, labels: EncodedLabels, statistics: TreeNodeStatistics
    ) -> None:
        """Add the rows that `encode_table` encoded as `codes` to `statistics`."""
        weights = _get_row_weights(labels)
        node_offsets = self.router.node_offsets
        for row_slice, nodes in self.router.iter_nodes(codes):
            count_nodes(nodes, labels.codes[row_slice], weights[row_slice], statistics.counts)
            if self.lda_features:
                lda_codes = [nodes[index] - node_offsets[index] for index in self.lda_features]
                X = stack_features(list(self.lda_features.values()), lda_codes)
                X *= np.sqrt(weights[row_slice])
                statistics.cross_products += X @ X.T

    def build_predictor(
        self, statistics: TreeNodeStatistics, class_weights: Array, smoothing: SmoothingParams
    ) -> AdditiveTreePredictor:
        """Return the predictor. Each split has its own shrinkage, so `smoothing` is unused."""
        likelihood, counts = self._add_unseen_categories(statistics)
        return AdditiveTreePredictor(likelihood, counts, statistics.cross_products, class_weights)

    def _add_unseen_categories(self, statistics: TreeNodeStatistics) -> tuple[Self, Array]:
        """Return a likelihood and counts with a split for each column's new categories.

        The split has the weight and shrinkage of the column's first split.
        """
        unseen = statistics.unseen_categories
        if not len(unseen.keys):
            return self, statistics.counts
        codebooks = list(self.codebooks)
        splits = list(self.splits)
        count_blocks = [statistics.counts]
        for column, category_keys in enumerate(unseen.keys.group_by_column(len(self.columns))):
            if not category_keys:
                continue
            codebook = codebooks[column]
            codebooks[column] = replace(codebook, categories=(*codebook.categories, *category_keys))
            # The existing splits treat the new codes as unknown, and the new split the old codes.
            split_indices = [index for index, split in enumerate(splits) if split.column == column]
            for index in split_indices:
                branches = np.pad(splits[index].branches, (0, len(category_keys)))
                splits[index] = replace(splits[index], branches=branches)
            new_branches = np.arange(FIRST_CODE, FIRST_CODE + len(category_keys), dtype=np.int32)
            branches = np.pad(new_branches, (codebook.code_count, 0))
            children = build_root_children(branches)
            first = splits[split_indices[0]]
            splits.append(
                TreeSplit(ROOT, column, branches, children, first.shrinkage, first.weight)
            )
            counts = unseen.counts[:, list(category_keys.values())]
            count_blocks.append(np.pad(counts, ((0, 0), (FIRST_CODE, 0))))
        likelihood = replace(self, codebooks=tuple(codebooks), splits=tuple(splits))
        return likelihood, np.hstack(count_blocks)

    def validate(self, statistics: TreeNodeStatistics, class_weights: Array) -> None:
        """Check the codebooks, the splits, and that `statistics` matches them."""
        require_type(statistics, TreeNodeStatistics)
        require(len(self.codebooks) == len(self.columns), "auto.invalid.codebook_count")
        require(0 < self.unit_weight < np.inf, "auto.invalid.weight")
        for codebook in self.codebooks:
            codebook.validate()
        code_counts = [codebook.code_count for codebook in self.codebooks]
        for index, split in enumerate(self.splits):
            split.validate(self.splits[:index], code_counts)
        require_counts(statistics.counts, (len(class_weights), self.router.node_count))
        require_within_class_weights(statistics.counts, class_weights)
        shape = self.create_statistics(0).cross_products.shape
        require(is_finite_array(statistics.cross_products, shape), "auto.invalid.cross_products")
        statistics.unseen_categories.validate(class_weights, CategoryIndex)
        for column, category in statistics.unseen_categories.keys.ids:
            require(
                column in self.router.code_rows
                and not self.codebooks[column].is_numeric
                and category not in self.codebooks[column].category_codes,
                "auto.invalid.unseen_category",
            )


def _get_row_weights(labels: EncodedLabels) -> Array:
    return np.ones(len(labels.codes)) if labels.weights is None else labels.weights


class AdditiveTreePredictor(Predictor):
    """A table of each node's weighted class scores.

    A node's class distribution is `(N_k + shrinkage * P(k | parent node)) / (N + shrinkage)`.
    """

    def __init__(
        self,
        likelihood: AdditiveTreeLikelihood,
        counts: Array,
        cross_products: Array,
        class_weights: Array,
    ) -> None:
        self.likelihood = likelihood
        self._router = likelihood.router
        self._counts = counts
        self._class_weights = class_weights
        self._node_scores = np.zeros(counts.shape[::-1])
        self._fill_split_scores()
        if likelihood.lda_features:
            self._fill_discriminant_scores(cross_products)

    def _get_counts(self, split_index: int) -> Array:
        return self._counts[:, self._router.get_node_slice(split_index)]

    def _fill_split_scores(self) -> None:
        splits = self.likelihood.splits
        prior = compute_root_probabilities(self._class_weights, self.likelihood.unit_weight)
        probabilities_by_split = {ROOT: np.tile(prior, (ROOT_NODE_COUNT, 1))}
        last_children = {split.parent: index for index, split in enumerate(splits)}
        for index, split in enumerate(splits):
            counts = self._get_counts(index)
            scores = self._node_scores[self._router.get_node_slice(index)]
            parent_probabilities = probabilities_by_split[split.parent][split.find_parent_nodes()]
            probabilities = counts.T + split.shrinkage * parent_probabilities
            probabilities /= counts.sum(axis=0)[:, None] + split.shrinkage
            if split.normal_scores is None:
                scores[:] = split.weight * np.log(probabilities / parent_probabilities)
                scores[~counts.any(axis=0)] = 0
            else:
                sums, weights, variance = fit_trend(counts, split.normal_scores, split.shrinkage)
                means = sums / weights
                linear_terms = np.outer(split.normal_scores[FIRST_CODE:], means)
                scores[FIRST_CODE:] = linear_terms - means**2 / 2
                scores *= split.weight / variance
            scores[UNKNOWN_CODE] = 0
            # Probabilities are stored only until a split's last child is done, to bound memory.
            if index in last_children:
                probabilities_by_split[index] = probabilities
            if last_children[split.parent] == index:
                del probabilities_by_split[split.parent]

    def _fill_discriminant_scores(self, cross_products: Array) -> None:
        likelihood = self.likelihood
        features = likelihood.lda_features
        sums = np.hstack([self._get_counts(index) @ table.T for index, table in features.items()])
        discriminant = LinearDiscriminant.from_statistics(
            sums, cross_products, self._class_weights, likelihood.unit_weight
        )
        score_tables = discriminant.build_score_tables(list(features.values()))
        for index, scores in zip(features, score_tables, strict=True):
            node_slice = self._router.get_node_slice(index)
            self._node_scores[node_slice] = likelihood.splits[index].weight * scores

    def add_scores(self, table: InputTable, scores: Array) -> None:
        """Add the scores of each row's node in every split."""
        for row_slice, nodes in self._router.iter_nodes(self.likelihood.encode_table(table)):
            add_node_scores(nodes, self._node_scores, scores[row_slice])

    def compute_contributions(
        self, table: InputTable, first: Array, second: Array
    ) -> list[Contributions]:
        """Attribute each split to its pair of columns, or else to the column that it adds."""
        likelihood = self.likelihood
        column_count = len(likelihood.columns)
        split_subjects = [
            tuple(sorted(path)) if len(path) == 2 else path[-1:]
            for path in likelihood.compute_split_paths()
        ]
        pairs = {
            subject
            for subject, split in zip(split_subjects, likelihood.splits, strict=True)
            if split.weight and len(subject) == 2
        }
        subjects = [(column,) for column in range(column_count)] + sorted(pairs)
        subject_indices = {subject: index for index, subject in enumerate(subjects)}

        codes = likelihood.encode_table(table)
        log_odds = np.zeros((table.row_count, len(subjects)))
        for row_slice, nodes in self._router.iter_nodes(codes):
            for subject, split_nodes in zip(split_subjects, nodes, strict=True):
                if subject in subject_indices:
                    first_scores = self._node_scores[split_nodes, first[row_slice]]
                    second_scores = self._node_scores[split_nodes, second[row_slice]]
                    log_odds[row_slice, subject_indices[subject]] += first_scores - second_scores

        cell_status = np.full((table.row_count, column_count), USED, np.int8)
        cell_status[:, self._router.columns] = np.select(
            [codes == MISSING_CODE, codes == UNKNOWN_CODE], [MISSING, UNSEEN], USED
        ).T
        status = np.column_stack([cell_status[:, subject].max(axis=1) for subject in subjects])
        return [ColumnContributions([*subjects], log_odds, np.where(log_odds == 0, status, USED))]

    def rank_features(self, max_count: int) -> list[RankedFeatures]:
        """Rank the branches of each used column's first split, which is its coarsest."""
        first_splits: dict[int, int] = {}
        for index, split in enumerate(self.likelihood.splits):
            if split.parent == ROOT and split.normal_scores is None:
                first_splits.setdefault(split.column, index)
        return [
            ranked
            for split_index in first_splits.values()
            for ranked in self._rank_branches(split_index, max_count)
        ]

    def _rank_branches(self, split_index: int, max_count: int) -> list[RankedFeatures]:
        split = self.likelihood.splits[split_index]
        codebook = self.likelihood.codebooks[split.column]
        counts = self._get_counts(split_index)
        totals = self._class_weights[:, None]

        def describe_branches(first: int, last: int) -> FeatureKey:
            codes = np.flatnonzero((split.branches >= first) & (split.branches <= last))
            return (split.column,), codebook.format_codes(codes)

        def describe_values(indices: Array) -> list[FeatureKey]:
            return [describe_branches(branch, branch) for branch in MISSING_CODE + indices]

        def describe_bins(first: int, last: int) -> FeatureKey:
            return describe_branches(FIRST_CODE + first, FIRST_CODE + last)

        if not codebook.is_numeric:
            return rank_counts(counts[:, MISSING_CODE:], totals, max_count, describe_values)
        missing = rank_counts(
            counts[:, MISSING_CODE:FIRST_CODE], totals, max_count, describe_values
        )
        return missing + rank_bin_ranges(counts[:, FIRST_CODE:], self._class_weights, describe_bins)
