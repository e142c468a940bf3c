from PIL import Image, ImageDraw, ImageFont

FONT = ImageFont.load_default(12)


def test_text():
    image = Image.new("L", (40, 20))
    ImageDraw.Draw(image).text((0, 0), "Hi", fill=255, font=FONT)
    assert image.getbbox()
