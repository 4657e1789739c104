"""Sizes past which input is refused at once, or handled another way."""

MAX_BANDS = 2048
MAX_COMPONENTS = 64
MAX_SHIFT = 64  # pixels by which a model may move a band
MAX_VALUES = 2**42  # pixels times bands that a file may declare
MAX_MAGNITUDE = 1e17  # a larger pixel value counts as infinite: its square would overflow float32
EAGER_BYTES = 2**27  # a file that decodes to more is read lazily
EAGER_MASK_PIXELS = 2**24  # a mask with more is read a window at a time, if its file allows
OWN_MAPS_VALUES = 2**26  # pixels times bands up to which a method may return its own maps
WHOLE_BYTES = 2**32  # the most that is decoded in one piece: a mask, a compressed strip or a MAT v5 variable
