"""Open a file as a video, without access to any other file or network address."""

import io
import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from ..errors import UnreadableVideoError

# Self-contained formats. Playlists, concat lists and numbered image files are excluded.
VIDEO_FORMATS = (
    "mov,matroska,avi,mpeg,mpegts,flv,live_flv,asf,ogg,mxf,dv,rm,nut,ivf,wtv,"
    "gxf,lxf,nsv,nuv,pva,swf,cine,bink,smk,flic,"
    # Surveillance cameras and recorders
    "dhav,hxvs,ifv,lvf,luodat,mxg,mpjpeg,ingenient,"
    # Elementary streams
    "yuv4mpegpipe,h261,h263,h264,hevc,vvc,m4v,mpegvideo,obu,av1,vc1,dirac,dnxhd,mjpeg,jpeg_pipe,"
    # Animations
    "gif,apng,webp_anim"
)
# Allowed only so that the error can say that the file has no video.
AUDIO_FORMATS = "mp3,aac,wav,flac,ac3,aiff"
MAX_FRAME_PIXELS = 8192 * 8192
# Decoders count their padding against max_pixels.
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS + 2**21), "threads": "1"}
CONTAINER_OPTIONS = {
    "format_whitelist": f"{VIDEO_FORMATS},{AUDIO_FORMATS}",
    # With a file object and no protocol, FFmpeg can open nothing by name, including the external
    # data references of a MOV file.
    "protocol_whitelist": "none",
}
BUFFER_BYTES = 1 << 16

IMAGE_CODECS = frozenset({"mjpeg", "png", "bmp", "webp"})
COVER_ART = Disposition.attached_pic | Disposition.timed_thumbnails
# A stream with a lower frame count, relative to the highest, holds stills or thumbnails.
MIN_FRAME_COUNT_FRACTION = 1 / 3
PROBE_PACKET_COUNT = 200

PLAYLIST_SIGNATURES = (b"#extm3u", b"ffconcat", b"file ", b"[playlist]", b"v=0", b"<asx", b"<mpd")
IMAGE_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*")
MP4_FIRST_BOXES = (b"ftyp", b"mdat", b"wide", b"free")
STILL_IMAGE_CAUSE = "the file is a still image, not a video"

type VideoPacket = av.Packet[av.VideoStream]


@contextmanager
def open_video(
    path: Path, byte_range: range | None = None
) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Yield the container of `path`, or of its `byte_range`, and the main video stream."""
    with open_container(path, byte_range) as container:
        streams = _list_video_streams(container)
        frame_counts = {stream.index: stream.frames for stream in streams}
        if len(streams) > 1 and not all(frame_counts.values()):
            # Not every format can seek back to its first packet, so count in a second container.
            with open_container(path, byte_range) as probe:
                packets = islice(iter_packets(probe, *probe.streams.video), PROBE_PACKET_COUNT)
                frame_counts = Counter(packet.stream_index for packet in packets)
        main_stream = _select_main_stream(streams, frame_counts)
        check_frame_size(main_stream.codec_context.width, main_stream.codec_context.height)
        for stream in container.streams:
            if stream.index != main_stream.index:
                stream.discard = av.stream.Discard.all
        yield container, main_stream


def iter_packets(
    container: InputContainer,
    *streams: av.VideoStream,
    on_error: Callable[[], None] = lambda: None,
) -> Iterator[VideoPacket]:
    """Yield non-empty packets of `streams` in `container`. A demuxer error calls `on_error`."""
    try:
        yield from (packet for packet in container.demux(streams) if packet.size)
    except av.FFmpegError:
        on_error()


def get_format_name(container: InputContainer) -> str:
    """Return the first name of the demuxer of `container`, such as "mov" for MP4."""
    return container.format.name.partition(",")[0]


def check_frame_size(width: int, height: int) -> None:
    """Raise `UnreadableVideoError` if `width` × `height` exceeds `MAX_FRAME_PIXELS`."""
    if width * height > MAX_FRAME_PIXELS:
        raise UnreadableVideoError(
            f"its frames are {width}×{height}; the limit is {MAX_FRAME_PIXELS:,} pixels (8192×8192)"
        )


class _FileSlice:
    """A byte range of a file, presented as a complete file."""

    def __init__(self, file: io.FileIO, byte_range: range) -> None:
        self._file, self._range = file, byte_range
        self.seek(0)

    def read(self, size: int) -> bytes:
        return self._file.read(max(0, min(size, len(self._range) - self.tell())))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = (self._range.start, self._file.tell(), self._range.stop)[whence]
        return self._file.seek(origin + offset) - self._range.start

    def tell(self) -> int:
        return self._file.tell() - self._range.start


@contextmanager
def open_container(path: Path, byte_range: range | None) -> Iterator[InputContainer]:
    """Yield the container of `path`, or of its `byte_range`, with all of its streams."""
    # Opening a named pipe would block indefinitely.
    if not stat.S_ISREG(path.stat().st_mode):
        raise UnreadableVideoError("not a regular file")
    # Reopened by descriptor, the file has no name from which FFmpeg could infer a format.
    with path.open("rb") as named_file, io.FileIO(named_file.fileno(), closefd=False) as file:
        try:
            container = av.open(
                file if byte_range is None else _FileSlice(file, byte_range),
                "r",
                options=DECODER_OPTIONS,
                container_options=CONTAINER_OPTIONS,
                buffer_size=BUFFER_BYTES,
            )
        except (av.FFmpegError, OSError) as error:
            file.seek(0)
            raise UnreadableVideoError(_diagnose_header(file.read(1024))) from error
        with container:
            yield container


def _list_video_streams(container: InputContainer) -> list[av.VideoStream]:
    streams = [stream for stream in container.streams.video if not stream.disposition & COVER_ART]
    if not streams:
        raise UnreadableVideoError(
            "the file has only audio" if container.streams.audio else "the file has no video stream"
        )
    decodable_streams = [stream for stream in streams if stream.codec_context is not None]
    if not decodable_streams:
        raise UnreadableVideoError("the video's codec is unknown or has no decoder")
    return decodable_streams


def _select_main_stream(
    streams: list[av.VideoStream], frame_counts: dict[int, int]
) -> av.VideoStream:
    """Return the stream with the largest frames, excluding stills and unflagged cover art."""
    min_frame_count = max(2, MIN_FRAME_COUNT_FRACTION * max(frame_counts.values(), default=0))

    def get_priority(stream: av.VideoStream) -> tuple[bool, bool, int]:
        codec = stream.codec_context
        has_motion = frame_counts[stream.index] >= min_frame_count
        return has_motion, codec.name not in IMAGE_CODECS, codec.width * codec.height

    return max(streams, key=get_priority)


def _diagnose_header(header: bytes) -> str:
    """Return the probable reason that FFmpeg rejected a file that starts with `header`."""
    text = header.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not header:
        return "the file is empty"
    if not header.strip(b"\0"):
        return "the file starts with zeros, as an unfinished download does"
    if header[4:8] in MP4_FIRST_BOXES:
        return "the MP4 index (moov box) is missing or corrupt, as in an unfinished file"
    is_image = header.startswith(IMAGE_SIGNATURES) or header[8:12] == b"WEBP"
    if is_image and b"acTL" not in header and b"ANIM" not in header:
        return STILL_IMAGE_CAUSE
    if text.startswith(PLAYLIST_SIGNATURES) or b"<mpd" in text:
        return "the file is a playlist, and the files that it names are never opened"
    if text.startswith(b"<") and any(tag in text for tag in (b"html", b"<head", b"<body")):
        return "the file is an HTML page, not a video"
    if min(header) >= ord("\t"):
        return "the file is text, not a video"
    return "the file's header is corrupt, or its format is not a supported video format"
