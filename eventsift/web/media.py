"""Thumbnails and playable video, decoded on demand in crash-isolated processes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from eventsift.encoding.filesystem import FileStat, fetch_with_identity, get_filesystem
from eventsift.encoding.store.schema import VideoRecord
from eventsift.errors import InputError
from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.workers.decoder_pool import DecoderPool
from eventsift.report.thumbnails import (
    CHANGED_FILE_CAUSE,
    NO_FILE_CAUSE,
    create_thumbnail_pool,
    iter_data_urls,
)

# Video that a browser cannot play is transcoded in chunks of about this length.
CHUNK_SECONDS = 8.0
MEDIA_TYPES = dict.fromkeys([".mp4", ".m4v", ".mov"], "video/mp4") | {".webm": "video/webm"}
MAX_CACHED_THUMBNAILS = 2000  # results, of about 20 kB each
MAX_DOWNLOADS = 8
MAX_THUMBNAIL_DECODERS = 3


def get_media_type(record: VideoRecord) -> str | None:
    """Return the media type of the video `record` if it is local and a browser may play it."""
    is_local = get_filesystem(record.name).is_local
    return MEDIA_TYPES.get(PurePosixPath(record.name).suffix.lower()) if is_local else None


def count_chunks(record: VideoRecord) -> int:
    """Return the number of equal chunks in which the video `record` is transcoded."""
    return max(1, round((record.duration_seconds or 0) / CHUNK_SECONDS))


class Media:
    """Decodes stored videos in up to `worker_count` processes, and one more for transcoding.

    A video that is missing, changed or unreadable is an InputError that names the cause.
    """

    def __init__(self, worker_count: int) -> None:
        self._worker_count, self._resources = worker_count, ExitStack()
        self._pools: dict[str, DecoderPool] = {}
        self._downloads: dict[str, tuple[str, ExitStack]] = {}
        self._pool_lock, self._download_lock = threading.Lock(), threading.Lock()
        self.decode_thumbnails = lru_cache(MAX_CACHED_THUMBNAILS)(self._decode_thumbnails)

    def close(self) -> None:
        """End the decoder processes, and delete the local copies of remote videos."""
        self._resources.close()
        for _, resources in list(self._downloads.values()):
            resources.close()

    def start_thumbnail_decoders(self) -> DecoderPool:
        """Return the processes that decode thumbnails. The first call starts them."""
        return self._start_pool("thumbnails", min(self._worker_count, MAX_THUMBNAIL_DECODERS))

    def get_local_path(self, record: VideoRecord) -> str:
        """Return a local path with the content that `record` was extracted from."""
        with _explain_errors():
            if record.identity is None:
                raise UnreadableVideoError(NO_FILE_CAUSE)
            filesystem = get_filesystem(record.name)
            stat = filesystem.stat(record.name)
            if stat != record.identity.stat and _hash_file(record.name, stat) != record.fingerprint:
                raise UnreadableVideoError(CHANGED_FILE_CAUSE)
            return record.name if filesystem.is_local else self._download(record.name)

    def transcode_chunk(self, record: VideoRecord, chunk_index: int) -> bytes:
        """Return the chunk `chunk_index` of the video `record` as an H.264/AAC MP4 file."""
        length = (record.duration_seconds or 0) / count_chunks(record)
        path = self.get_local_path(record)
        with (
            self._start_pool("transcoding", 1).acquire_decoder() as decoder,
            _explain_errors(),
            TemporaryDirectory() as directory,
        ):
            decoder.write_clip(
                path,
                output_path := Path(directory, "chunk.mp4"),
                start_seconds=chunk_index * length,
                end_seconds=(chunk_index + 1) * length,
                thread_count=self._worker_count,
            )
            return output_path.read_bytes()

    def _decode_thumbnails(self, record: VideoRecord, times: Sequence[float]) -> dict[float, str]:
        path = self.get_local_path(record)
        with self.start_thumbnail_decoders().acquire_decoder() as decoder, _explain_errors():
            return dict(iter_data_urls(decoder, path, sorted(times)))

    def _start_pool(self, purpose: str, pool_size: int) -> DecoderPool:
        with self._pool_lock:
            if purpose not in self._pools:
                pool = create_thumbnail_pool(pool_size)
                self._pools[purpose] = self._resources.enter_context(pool)
            return self._pools[purpose]

    def _download(self, name: str) -> str:
        with self._download_lock:
            if (entry := self._downloads.pop(name, None)) is None:
                resources = ExitStack()
                entry = resources.enter_context(get_filesystem(name).fetch(name)), resources
            self._downloads[name] = entry
            if len(self._downloads) > MAX_DOWNLOADS:
                self._downloads.pop(next(iter(self._downloads)))[1].close()
            return entry[0]


@lru_cache(maxsize=4096)
def _hash_file(name: str, _stat: FileStat) -> str:
    with fetch_with_identity(name) as (identity, _):
        return identity.fingerprint


@contextmanager
def _explain_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, UnreadableVideoError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"The video cannot be shown: {cause}.") from None
