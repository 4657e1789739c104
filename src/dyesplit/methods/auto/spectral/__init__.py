"""The general search, for spectra in any number of bands: fluorescence, and stains in more than three."""
