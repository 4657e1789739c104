"""Separating files into a folder of results: in batches, resumably, on one machine or many."""

from dyesplit.run.batch import Batch, run_batch
from dyesplit.run.cases import measures_by_case
from dyesplit.run.journal import Record
from dyesplit.run.normalizing import Normalized, normalize_batch

__all__ = ["Batch", "Normalized", "Record", "measures_by_case", "normalize_batch", "run_batch"]
