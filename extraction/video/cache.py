"""Keep videos open between requests, so that a long file is scanned only once."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import av

from ..errors import UnreadableVideoError

MAX_OPEN_VIDEOS = 4


class VideoCache:
    """The most recently used videos. It is not thread-safe."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Any, ExitStack]] = {}

    @contextmanager
    def open_video[Video](
        self,
        path: Path,
        options: Hashable,
        load: Callable[[ExitStack], Video],
        is_reusable: Callable[[Video], bool],
    ) -> Iterator[Video]:
        """Yield the cached video for `options` and the current version of `path`, or `load` it.

        `load` registers its resources on the given stack. The video stays open if `is_reusable`
        and the block succeeds. FFmpeg and I/O errors are raised as `UnreadableVideoError`.
        """
        try:
            with ExitStack() as resources:
                stat = path.stat()
                key = (path, options, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
                if key in self._entries:
                    video, cached_resources = self._entries.pop(key)
                    resources.enter_context(cached_resources)
                else:
                    cached_resources = resources.enter_context(ExitStack())
                    video = load(cached_resources)
                yield video
                if is_reusable(video):
                    self._entries[key] = video, cached_resources.pop_all()
                    self.clear(keep_count=MAX_OPEN_VIDEOS)
        except av.FFmpegError as error:
            raise UnreadableVideoError(f"the video cannot be decoded: {error.strerror}") from error
        except OSError as error:
            raise UnreadableVideoError(f"the file cannot be read: {error.strerror}") from error

    def clear(self, keep_count: int = 0) -> None:
        """Close all videos but the `keep_count` most recent ones."""
        while len(self._entries) > keep_count:
            _, resources = self._entries.pop(next(iter(self._entries)))
            resources.close()
