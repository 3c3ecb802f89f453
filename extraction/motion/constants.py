"""What a reader needs to know about motion without importing OpenCV."""

import numpy as np

# Flow is computed on 64×48 pixels, or on a similar area of another aspect ratio.
LUMA_CELL_PIXELS = 8
LUMA_MAX_CELLS = 48
CENTROID_COUNT = 64
WHITENED_SIZE = 64

# Every measured burst adds these. Any visible motion outweighs them, and a scene that does not
# move gets one fixed vector, which differs from the zero vector of a missing view.
STILL_STATISTICS = np.full(CENTROID_COUNT * WHITENED_SIZE, 1e-3, np.float32)
STILL_STATISTICS.flags.writeable = False
