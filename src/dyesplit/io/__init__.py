"""Images and spectra from files, all in one form."""

from dyesplit.io.images import as_image, list_series, read, read_plane, read_reduced
from dyesplit.io.series import SeriesInfo

__all__ = ["SeriesInfo", "as_image", "list_series", "read", "read_plane", "read_reduced"]
