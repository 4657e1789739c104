"""A result for people to look at: an HTML page, a batch's index, a figure and a notebook view."""

from dyesplit.report.figure import plot, write_picture
from dyesplit.report.page import IndexEntry, notebook_html, write_index, write_report

__all__ = ["IndexEntry", "notebook_html", "plot", "write_index", "write_picture", "write_report"]
