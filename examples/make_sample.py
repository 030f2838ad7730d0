"""Writes sample.mp4: four slow pans over openly licensed photographs. Needs scikit-image, which ships them."""

from pathlib import Path

import av
from PIL import Image
from skimage import data

SIZE, RATE, SCENE_SECONDS = (480, 320), 12, 5

with av.open(str(Path(__file__).with_name("sample.mp4")), "w") as container:
    stream = container.add_stream("libx264", rate=RATE, width=SIZE[0], height=SIZE[1], options={"crf": "29"})
    for photograph in (data.astronaut(), data.rocket(), data.chelsea(), data.coffee()):
        image = Image.fromarray(photograph)
        width = 0.9 * image.width
        height = width * SIZE[1] / SIZE[0]
        for step in range(RATE * SCENE_SECONDS):
            left = (image.width - width) * step / (RATE * SCENE_SECONDS)
            view = image.resize(SIZE, box=(left, 10, left + width, 10 + height))
            container.mux(stream.encode(av.VideoFrame.from_image(view)))
    container.mux(stream.encode())
