"""The forms in which callers give colour images, and get them back.

In between, an image is (3, y, x) uint8 planes: a view of a NumPy array, or a Dask array. That is the order
of `read`, whose lazy arrays lead back to their files only while they are not transposed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import ExifTags, Image

from dyesplit.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

_PIL_MODES = "RGB", "RGBA", "RGBX", "P", "CMYK", "YCbCr"
_ORIENTATION = ExifTags.Base.Orientation


def changed(images: Any, change: Callable[[Any], Any]) -> Any:
    """Each image put through a function of its planes, in the form in which it came."""
    if is_several(images):
        results = [changed(image, change) for image in images]
        return results if not hasattr(images, "ndim") else np.stack(results) if results else images.copy()
    if isinstance(images, str | PathLike):
        return bands_last(change(planes_of(images)))
    if hasattr(images, "dims"):
        image = labelled(images)
        result = image.copy(deep=False, data=change(planes_of(image)))
        return result if images.shape[0] in (3, 4) else result.transpose("y", "x", "band")
    pixels = _pixels_with_any_alpha(images)
    result = bands_last(change(planes_of(pixels)))
    if pixels.shape[-1] == 4:
        result = np.concatenate([result, pixels[..., 3:]], axis=-1)
    if not isinstance(images, Image.Image):
        return result
    picture = Image.fromarray(result)
    picture.info.update(orientation_of(images).items())
    return picture


def orientation_of(picture: Image.Image) -> dict[str, Any]:
    """As Pillow's `info`: any EXIF tag that tells a viewer to turn the picture, and no other."""
    exif = Image.Exif()
    exif[_ORIENTATION] = picture.getexif().get(_ORIENTATION, 1)
    return {} if exif[_ORIENTATION] == 1 else {"exif": exif.tobytes()}


def each_image(images: Any) -> Iterator[Any]:
    """The planes of an image, or of each in a batch or list."""
    if is_several(images):
        for image in images:
            yield from each_image(image)
    else:
        yield planes_of(images)


def is_several(images: Any) -> bool:
    is_batch = getattr(images, "ndim", 0) == 4 and not hasattr(images, "dims")
    return is_batch or isinstance(images, list | tuple | Iterator)


def planes_of(image: Any) -> Any:
    image = labelled(image)
    planes = (
        image.data if hasattr(image, "dims") else _pixels_with_any_alpha(image)[..., :3].transpose(2, 0, 1)
    )
    if planes.dtype != np.uint8:
        raise InputError(f"the image holds {planes.dtype}; give 8-bit values (uint8), from 0 to 255")
    return planes


def bands_last(planes: Any) -> Any:
    return planes.transpose(1, 2, 0)


def labelled(image: Any) -> Any:
    """A path or DataArray as a (band, y, x) DataArray of red, green and blue; any other image as it is."""
    if not isinstance(image, str | PathLike) and not hasattr(image, "dims"):
        return image
    from dyesplit.io import as_image, read
    from dyesplit.io.colour import in_rgb_order

    given: xr.DataArray = read(image) if isinstance(image, str | PathLike) else image
    if given.ndim == 3 and {3, 4} & {given.shape[0], given.shape[-1]}:
        given = as_image(given, band_axis=0 if given.shape[0] in (3, 4) else -1)
        if len(given) == 3:
            return in_rgb_order(given)
    raise InputError(f"the image's axes are {dict(given.sizes)}; give one plane of red, green and blue")


def _pixels_with_any_alpha(image: Any) -> Any:
    if isinstance(image, Image.Image):
        if image.mode not in _PIL_MODES:
            raise InputError(f"the image has mode {image.mode}, with no colours; give an RGB one")
        mode = "RGBA" if image.mode == "RGBA" or "transparency" in image.info else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    pixels = image if hasattr(image, "dask") else np.asarray(image)
    if pixels.ndim != 3 or pixels.shape[-1] not in (3, 4) or not pixels.size:
        raise InputError(f"the image has shape {pixels.shape}; give (y, x, 3), with red, green and blue last")
    return pixels
