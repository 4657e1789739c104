"""Separating files into a folder of results: in batches, resumably, on one machine or many."""

from dyesplit.run.batch import Batch, run_batch
from dyesplit.run.cases import measures_by_case
from dyesplit.run.journal import Record

__all__ = ["Batch", "Record", "measures_by_case", "run_batch"]
