"""File-level operations: what the commands do, for Python callers too."""

lazy from tallybayes.jobs.dataset import Dataset, read_dataset
lazy from tallybayes.jobs.evaluation import EvaluationResult, evaluate
lazy from tallybayes.jobs.inspection import inspect, run_data_checks
lazy from tallybayes.jobs.prediction import (
    PredictionFileResult,
    PredictionResult,
    predict,
    predict_batches,
    predict_to,
)
lazy from tallybayes.jobs.schema import read_dataset_for_model
lazy from tallybayes.jobs.trainer_selection import select_trainer
lazy from tallybayes.jobs.training import fit_dataset, train
lazy from tallybayes.jobs.updates import forget, update
lazy from tallybayes.training.streaming import TrainingResult

__all__ = [
    "Dataset",
    "EvaluationResult",
    "PredictionFileResult",
    "PredictionResult",
    "TrainingResult",
    "evaluate",
    "fit_dataset",
    "forget",
    "inspect",
    "predict",
    "predict_batches",
    "predict_to",
    "read_dataset",
    "read_dataset_for_model",
    "run_data_checks",
    "select_trainer",
    "train",
    "update",
]
