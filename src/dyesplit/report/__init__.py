"""A result for people to look at: an HTML page, a batch's index, a figure and a notebook view."""

from dyesplit.report.figure import plot, write_picture
from dyesplit.report.index import IndexEntry, write_index
from dyesplit.report.page import notebook_html, write_report

__all__ = ["IndexEntry", "notebook_html", "plot", "write_index", "write_picture", "write_report"]
