"""An OpenCV loop."""

import hashlib

import cv2
import numpy as np

rng, history, digest = np.random.default_rng(0), [], hashlib.sha256()
for _ in range(12):
    frame = rng.integers(256, size=(540, 960, 3), dtype=np.uint8)
    history.append(cv2.resize(frame, (1920, 1080)))  # the peak
    digest.update(cv2.Canny(cv2.GaussianBlur(history[-1], (5, 5), 0), 50, 150))
print(digest.hexdigest())
