"""`AutoNB.fit`, against gradient boosting and a linear SVM. See also `benchmarks.accuracy`."""

from functools import partial

import tallybayes as tb
from benchmarks import accuracy
from benchmarks.timing import make_method_case


def generate_fit_cases(dataset_names, make_peer, peer_name, target_ratio):
    """Yield one case for the training split of each data set."""
    for dataset_name in dataset_names:
        X, y, _, _ = accuracy.load_split(dataset_name)
        models = tb.AutoNB(), make_peer(dataset_name)
        name = f"AutoNB fit, {dataset_name}, against {peer_name}"
        yield make_method_case(name, target_ratio, models, "fit", X, y, repeat_peer=False)


SUITES = {
    "auto_tables": partial(
        generate_fit_cases, accuracy.TABLE_NAMES, accuracy.make_boosting, "HistGradientBoosting", 3
    ),
    "auto_text": partial(
        generate_fit_cases, accuracy.CORPUS_NAMES, accuracy.make_svm, "TF-IDF and LinearSVC", 5
    ),
}
