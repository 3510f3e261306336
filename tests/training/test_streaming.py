"""The training pipeline and its reservoir sample, on sources that are built in memory."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest

from tallybayes.model.prediction import PROBABILITY
from tallybayes.training import sampling
from tallybayes.training.batch_sources import LABEL_COLUMN, BatchSource, FrameBatch
from tallybayes.training.merging import ModelAccumulator
from tallybayes.training.sampling import Reservoir
from tallybayes.training.streaming import SampleFit, fit_source
from tallybayes.training.trainers import GaussianTrainer

ROW_COUNT = 600
MAX_SAMPLE_ROW_COUNT = 100


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROW_COUNT", MAX_SAMPLE_ROW_COUNT)


@pytest.fixture(scope="module")
def batch():
    labels = np.arange(ROW_COUNT) // 200
    values = np.random.default_rng(0).normal(labels)
    return FrameBatch(pl.DataFrame({"x": values, LABEL_COLUMN: labels}), row_offset=0)


def split_batch(batch, partition_count):
    def read_partition(partition, progress):
        index, frame = partition
        yield (index, 0), FrameBatch(frame, row_offset=0)

    frames = batch.frame.iter_slices(ROW_COUNT // partition_count)
    return BatchSource(list(enumerate(frames)), read_partition)


def fit_gaussian(sample):
    return SampleFit(GaussianTrainer().fit(sample.batch.features, sample.batch.labels))


@pytest.mark.parametrize("partition_count", [1, 2, 6])
@pytest.mark.parametrize("has_provisional_model", [False, True])
def test_model_is_independent_of_partitioning(batch, partition_count, has_provisional_model):
    expected = fit_source(BatchSource.from_batch(batch), fit_gaussian)
    provisional_model = expected.model.create_empty() if has_provisional_model else None
    source = split_batch(batch, partition_count)
    result = fit_source(source, fit_gaussian, provisional_model=provisional_model)
    assert result.row_count == expected.row_count == ROW_COUNT
    assert [diagnostic.code for diagnostic in result.diagnostics] == ["sampled"]
    assert result.model.get_class_row_counts() == expected.model.get_class_row_counts()
    np.testing.assert_allclose(
        result.model.compute_scores(batch.features, PROBABILITY),
        expected.model.compute_scores(batch.features, PROBABILITY),
    )


def test_source_in_memory_is_not_sampled(batch):
    samples = []

    def record_sample(sample):
        samples.append(sample)
        return fit_gaussian(sample)

    assert fit_source(BatchSource.from_batch(batch), record_sample).diagnostics == []
    (sample,) = samples
    assert sample.is_complete
    assert sample.batch is batch


def test_reservoir_is_bounded_and_independent_of_merge_order(batch):
    reservoirs = []
    for index, frame in enumerate(batch.frame.iter_slices(200)):
        reservoirs.append(Reservoir())
        reservoirs[-1].add_rows(frame, (index, 0))
    samples = []
    for order in permutations(reservoirs):
        merged = Reservoir()
        for reservoir in order:
            merged.merge(reservoir)
        assert merged.row_count == ROW_COUNT
        samples.append(merged.to_frame())
    assert 0 < samples[0].height <= MAX_SAMPLE_ROW_COUNT
    assert all(sample.equals(samples[0]) for sample in samples)


def test_accumulator_does_not_modify_its_inputs(batch):
    model = GaussianTrainer().fit(batch.features, batch.labels)
    accumulator = ModelAccumulator(model)
    accumulator.add_model(model)
    accumulator.add_model(model)
    assert accumulator.model.class_totals[1].sum() == 3 * ROW_COUNT
    assert model.class_totals[1].sum() == ROW_COUNT
