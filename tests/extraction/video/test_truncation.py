import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video import truncation
from eventsift.extraction.video.truncation import has_truncated_structure
from tests.support.clips import write_clip

WRITE_OPTIONS = {
    "matroska": {},
    "mpegts": {},
    "flv": {},
    "mpeg": {"codec": "mpeg2video"},
    "avi": {"codec": "mpeg4"},
    "asf": {"codec": "wmv2"},
    "gif": {"codec": "gif", "pixel_format": "rgb8"},
    "apng": {"codec": "apng", "pixel_format": "rgb24"},
    "mjpeg": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
}
SIGNATURES = [
    truncation.ASF_FILE_PROPERTIES_ID,
    truncation.MATROSKA_SEGMENT_ID,
    truncation.MPEG_PACK_START_CODE,
    truncation.MPEG_END_CODE,
    b"\0\0\1\xe0",
    b"\x47".ljust(188, b"\0"),
    b"\xff" * 8,
    bytes(8),
]
seeded = settings(derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module", params=WRITE_OPTIONS)
def intact_path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("intact") / request.param
    options = WRITE_OPTIONS[request.param]
    return write_clip(path, seconds=1, fps=25, size=(32, 32), container_format=path.name, **options)


@settings(seeded, max_examples=200)
@given(st.lists(st.binary(max_size=12) | st.sampled_from(SIGNATURES), max_size=12).map(b"".join))
def test_has_truncated_structure_returns_bool_for_any_bytes(data):
    for format_name in WRITE_OPTIONS:
        assert isinstance(has_truncated_structure(io.BytesIO(data), format_name), bool)


def test_has_truncated_structure_distinguishes_truncation_from_padding(intact_path):
    data = intact_path.read_bytes()
    assert has_truncated_structure(io.BytesIO(data[:-101]), intact_path.name)
    for padding_bytes in (0, 50):
        assert not has_truncated_structure(
            io.BytesIO(data + bytes(padding_bytes)), intact_path.name
        )


@settings(seeded, max_examples=20)
@given(st.floats(0, 1), st.floats(0, 1), st.binary(max_size=8))
def test_read_returns_frames_or_cause_for_any_mutation(
    decoder, intact_path, length_fraction, offset_fraction, replacement
):
    data = bytearray(intact_path.read_bytes())
    offset = int(offset_fraction * len(data))
    data[offset : offset + len(replacement)] = replacement
    path = intact_path.with_name("mutated")
    path.write_bytes(data[: int((1 - length_fraction) * len(data))])
    try:
        assert list(decoder.read(path, Sampling(max_frames=2)))
    except UnreadableVideoError as error:
        assert not str(error).startswith("the decoder")
