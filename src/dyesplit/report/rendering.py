"""The templates, and pictures as text that they can hold."""

from __future__ import annotations

from base64 import b64encode
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING

import imagecodecs
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dyesplit.report import wording
from dyesplit.report.scales import brief
from dyesplit.report.svg import Frame
from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    from dyesplit.report.pictures import Picture

LOSSLESS_PIXELS = 96 * 96


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)


def base64(content: bytes | bytearray) -> str:
    """It needs no escaping, and is marked so, since it may be megabytes long."""
    return Markup(b64encode(content).decode())


def data_uri(kind: str, content: bytes | bytearray) -> str:
    return Markup(f"data:{kind};base64,{base64(content)}")


def jpeg_uri(pixels: Array, quality: int = 88, subsampling: str = "444") -> str:
    encoded = imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), level=quality, subsampling=subsampling)
    return data_uri("image/jpeg", encoded)


def picture_uri(picture: Picture) -> str:
    """A JPEG, unless the picture is tiny, or its colours are labels, which must not blend."""
    pixels = np.ascontiguousarray(picture.pixels)
    if picture.palette:
        from PIL import Image

        indexed, stream = Image.fromarray(pixels), BytesIO()
        indexed.putpalette(bytes.fromhex("".join(colour[1:] for colour in picture.palette)))
        indexed.save(stream, "png", compress_level=1)
        return data_uri("image/png", stream.getvalue())
    if pixels[..., 0].size > LOSSLESS_PIXELS:
        return jpeg_uri(pixels)
    return data_uri("image/png", imagecodecs.png_encode(pixels, level=1))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("dyesplit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(
        brief=brief,
        picture_uri=picture_uri,
        sentence=wording.sentence,
        svg_uri=lambda svg: data_uri("image/svg+xml", svg.encode(errors="replace")),
    )
    templates.globals.update(
        Frame=Frame,
        zip=zip,
        percent=wording.percent,
        trust=wording.trust,
        about_component=wording.about_component,
    )
    return templates
