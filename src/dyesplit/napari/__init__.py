"""The napari plugin. napari.yaml lists what it offers: a reader, two samples and a dock widget."""
