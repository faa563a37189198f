"""Pillow images, as the engine would read their files."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_pillow_image(value: object) -> bool:
    """Whether this is a `PIL.Image.Image`. Pillow is not imported, since it is optional."""
    return hasattr(value, "getbands") and hasattr(value, "getexif")


def convert_pillow_image(image: Any) -> NDArray[Any] | bytes:
    """The upright grayscale or RGB pixels of an image in any mode, or a PNG file if it has transparency."""
    from PIL import ImageOps

    # Pillow opens some 16-bit files in its 32-bit mode.
    is_16_bit = image.mode.startswith("I;16") or image.mode == "I" and image.format in ("PNG", "PPM")
    image = ImageOps.exif_transpose(image)
    if is_16_bit:
        return np.asarray(image).astype(np.float32) / np.float32(65535)
    if image.mode in ("I", "F"):
        return np.asarray(image).astype(np.float32)
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    has_alpha_palette = image.mode == "P" and image.palette.mode == "RGBA"
    if image.mode in ("LA", "La", "PA", "RGBA", "RGBa") or "transparency" in image.info or has_alpha_palette:
        # The engine's decoder chooses the background, as it does for a file.
        encoded = io.BytesIO()
        image.convert(mode + "A").save(encoded, "PNG", compress_level=0, exif=b"")
        return encoded.getvalue()
    return np.asarray(image.convert(mode))
