"""Blends photographs into one large picture. Pillow keeps each in many blocks from malloc."""

import zlib

from PIL import Image, ImageFilter

SIDE = 3000

gradient = Image.radial_gradient("L").resize((SIDE, SIDE))
bands = [gradient, gradient.rotate(30), gradient.transpose(Image.Transpose.TRANSPOSE)]
photos = [Image.merge("RGB", bands).rotate(10 * turn) for turn in range(16)]
mosaic = Image.new("RGB", (2 * SIDE, 2 * SIDE))
for at, photo in enumerate(photos[:4]):
    blended = Image.blend(photo, photos[-1 - at], 0.5).filter(ImageFilter.BoxBlur(1))
    mosaic.paste(blended, (at % 2 * SIDE, at // 2 * SIDE))
print(zlib.crc32(mosaic.reduce(4).tobytes()))
