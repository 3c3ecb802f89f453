import numpy as np

from eventsift.encoding.store.quantization import fit_quantizers
from eventsift.encoding.store.segment_codec import ResidualQuantizer


def test_motion_quantizer_keeps_missing_view_zero():
    # The sample has no motion at all, as in a collection of time-lapse videos.
    quantizer = fit_quantizers({"motion": np.zeros((20, 64), np.float16)})["motion"]
    vector = np.random.default_rng(1).standard_normal(64) / 8
    codes = np.array([quantizer.encode(row) for row in np.float16([np.zeros(64), vector])])
    missing, decoded = quantizer.decode(codes)
    assert not missing.any()
    assert np.linalg.norm(decoded - vector) < 0.2 * np.linalg.norm(vector)
    segment_quantizer = ResidualQuantizer(quantizer.mean)
    assert not segment_quantizer.decode(segment_quantizer.encode(np.zeros((1, 64), np.int8))).any()
