"""Semi-naive classifiers, evaluated directly from the formulas of their papers."""

import math
from collections import Counter
from itertools import product

import numpy as np

CLASS_COLUMN = -1


def build_star(column_count, super_parent):
    """Return the parents of each column in the network with one super-parent."""
    return [() if column == super_parent else (super_parent,) for column in range(column_count)]


class ReferenceSemiNaive:
    """Counts and probabilities of a categorical dataset, in which None is a missing value."""

    def __init__(self, X, y, alpha=1.0):
        self.rows = [(*row, label) for row, label in zip(X, y, strict=True)]
        self.alpha = alpha
        self.column_count = X.shape[1]
        self.classes = sorted(set(y))
        self.categories = [sorted(set(column) - {None}) for column in X.T]
        self._counts = {}

    def count_cells(self, *columns):
        """Count the combinations of `columns` in the rows where all of them are observed."""
        if columns not in self._counts:
            cells = (tuple(row[column] for column in columns) for row in self.rows)
            self._counts[columns] = Counter(cell for cell in cells if None not in cell)
        return self._counts[columns]

    def mask_unseen(self, row):
        """Replace unseen categories with None."""
        pairs = zip(row, self.categories, strict=True)
        return [value if value in categories else None for value, categories in pairs]

    def compute_prior(self, label):
        """Return the relative frequency of the class `label`."""
        return self.count_cells(CLASS_COLUMN)[label,] / len(self.rows)

    def compute_conditional(self, row, column, parents, label):
        """Return the smoothed `P(row[column] | row[parents], label)`."""
        counts = self.count_cells(column, *parents, CLASS_COLUMN)
        context = (*(row[parent] for parent in parents), label)
        total = sum(counts[value, *context] + self.alpha for value in self.categories[column])
        if not total:
            return 1 / len(self.categories[column])
        return (counts[row[column], *context] + self.alpha) / total

    def compute_gain(self, first, second, *conditions):
        """Return the number of complete rows times `I(first; second | conditions)`."""
        counts = self.count_cells(first, second, *conditions)
        first_margin = Counter()
        second_margin = Counter()
        condition_margin = Counter()
        for (a, b, *z), count in counts.items():
            first_margin[a, *z] += count
            second_margin[b, *z] += count
            condition_margin[*z,] += count
        return sum(
            n * math.log(n * condition_margin[*z,] / first_margin[a, *z] / second_margin[b, *z])
            for (a, b, *z), n in counts.items()
        )

    def score_edge(self, prune, child, parent, *other_parents):
        """Return the edge's gain under the criterion `prune`: at most 0 if it is pruned."""
        gain = self.compute_gain(child, parent, *other_parents, CLASS_COLUMN)
        row_count = self.count_cells(child, parent, *other_parents).total()
        parameter_count = len(self.classes)
        parameter_count *= (len(self.categories[child]) - 1) * (len(self.categories[parent]) - 1)
        parameter_count *= math.prod(len(self.categories[other]) for other in other_parents)
        if prune == "auto":
            is_retained = row_count >= 10 * parameter_count or gain > parameter_count
            return gain if is_retained else gain - parameter_count
        penalty = {None: 0, "aic": 1, "bic": math.log(row_count) / 2}[prune]
        return max(gain - penalty * parameter_count, 0)

    def rank_columns(self):
        """Return the columns in descending order of gain with the class."""
        columns = range(self.column_count)
        return sorted(columns, key=lambda column: -self.compute_gain(column, CLASS_COLUMN))

    def compute_marginalized_joint(self, row, parents, label):
        """Return `P(row, label)`, summed over all completions of the missing values."""
        choices = [
            self.categories[column] if value is None else [value]
            for column, value in enumerate(self.mask_unseen(row))
        ]
        return self.compute_prior(label) * sum(
            math.prod(
                self.compute_conditional(completion, column, parents[column], label)
                for column in range(self.column_count)
            )
            for completion in product(*choices)
        )

    def compute_backoff_joint(self, row, parents, label):
        """Return `P(row, label)`, conditioning on the parents before the first missing one."""
        row = self.mask_unseen(row)
        joint = self.compute_prior(label)
        for column, column_parents in enumerate(parents):
            if row[column] is not None:
                usable_count = [*(row[parent] for parent in column_parents), None].index(None)
                joint *= self.compute_conditional(row, column, column_parents[:usable_count], label)
        return joint

    def compute_averaged_joint(self, row, min_count, weighted, label):
        """Return AODE's `P(row, label)`."""
        row = self.mask_unseen(row)
        super_parents = [
            column
            for column, value in enumerate(row)
            if value is not None and self.count_cells(column)[value,] >= min_count
        ]
        if not super_parents:
            return self.compute_backoff_joint(row, [()] * self.column_count, label)
        joints = [
            self.compute_backoff_joint(row, build_star(self.column_count, column), label)
            for column in super_parents
        ]
        information = [
            self.compute_gain(column, CLASS_COLUMN) / self.count_cells(column).total()
            for column in super_parents
        ]
        return np.average(joints, weights=information if weighted else None)
