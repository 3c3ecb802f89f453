"""A store in S3-compatible storage, whose writer holds a lease that it renews periodically."""

import logging
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from urllib.parse import quote

from ..errors import FormatError
from ..filesystem import S3Uri, s3
from ..filesystem.s3 import SCHEME
from ..serialization import TensorFile, deserialize
from .backend import HEADER_NAME, LOCK_NAME, LOCK_WAIT_MESSAGE

LEASE_SECONDS = 45.0  # A lease that is not renewed within this time has expired.
RENEWALS_PER_LEASE = 9
# Readers hold no lock, so a version's files are kept for this long after it is superseded.
READER_GRACE_SECONDS = 24 * 3600.0

logger = logging.getLogger("eventsift")


class S3Backend:
    commit_lock = None

    def __init__(self, uri: S3Uri) -> None:
        segments = uri.removeprefix(SCHEME).split("/")
        if {"", ".", ".."} & set(segments) or re.search(r"[\x00-\x1f\x7f]", uri):
            raise FormatError(
                f"Invalid S3 URI {uri!r}: expected s3://bucket/key, with no empty, '.' or '..' "
                "segment and no control character."
            )
        self._uri = str(uri)
        self._header_uri = f"{uri}/{HEADER_NAME}"
        self._lock_uri = f"{uri}/{LOCK_NAME}"

    @cached_property
    def lance_uri(self) -> str:
        # Release 0.1.0 passed the URI unescaped, so Lance wrote that dataset under another prefix.
        is_special = re.search("[#?%]", self._uri)
        if is_special and self.has_store() and not self._has_objects("_versions"):
            return self._uri
        return SCHEME + quote(self._uri.removeprefix(SCHEME))

    @property
    def storage_options(self) -> dict[str, str]:
        return s3.get_storage_options()

    def sync(self) -> None:
        """Do nothing: an object is durable once its upload has succeeded."""

    def get_signature(self, relative_path: str) -> None:
        """Return None: objects are immutable."""

    def has_store(self) -> bool:
        try:
            return s3.head_object(self._header_uri) is not None
        except PermissionError:
            if s3.head_object(self._uri):  # Access is limited to this one object, such as a video.
                return False
            raise

    def is_empty(self) -> bool:
        if not (s3.head_object(self._uri) or self._has_objects("")):
            return True
        # Another process is creating the store, or was killed doing so. The lock is its first
        # object, so it is checked last: it may have appeared since the start of this call.
        return bool(s3.head_object(self._lock_uri)) and not self._has_objects("data")

    def read_header(self) -> TensorFile:
        return deserialize(b"".join(s3.iter_chunks(self._header_uri)), self._header_uri)

    def patch_header(self, old: bytes, new: bytes) -> None:
        metadata = s3.head_object(self._header_uri)
        content = b"".join(s3.iter_chunks(self._header_uri)).replace(old, new, 1)
        etag = metadata.etag if metadata else None
        if not s3.put_object_if_match(self._header_uri, content, etag=etag):
            raise OSError(f"Another writer changed {self._header_uri}. Run the command again.")

    def create_store(self, header: bytes, create_table: Callable[..., object]) -> None:
        with self.acquire_write_lock():
            if not self.has_store():
                mode = "overwrite" if self._has_objects("_versions") else "create"
                create_table(self.lance_uri, mode=mode, storage_options=self.storage_options)
                s3.put_object_if_match(self._header_uri, header, etag=None)

    def acquire_read_lock(self, reader: object) -> None:
        """Do nothing: READER_GRACE_SECONDS protects readers."""

    @contextmanager
    def acquire_write_lock(self) -> Iterator[Callable[[], None]]:
        lease = _Lease(self._lock_uri, self._uri)
        stop_event = threading.Event()

        def renew_periodically() -> None:
            while not stop_event.wait(LEASE_SECONDS / RENEWALS_PER_LEASE):
                with suppress(OSError):  # The next commit renews too, and reports the error.
                    lease.renew()

        thread = threading.Thread(target=renew_periodically, daemon=True)
        thread.start()
        try:
            yield lease.renew
        finally:
            stop_event.set()
            thread.join()
            lease.release()

    def run_cleanup(self, remove_unused_files: Callable[[float], object]) -> None:
        remove_unused_files(READER_GRACE_SECONDS)

    def _has_objects(self, subdirectory: str) -> bool:
        return any(s3.list_objects(f"{self._uri}/{subdirectory}"))


class _Lease:
    """A lock object that is empty when released, and changed only by conditional writes."""

    def __init__(self, uri: str, store_uri: str) -> None:
        """Block until the lease at `uri` is acquired."""
        self._uri = uri
        self._renewal_lock = threading.Lock()
        owner_etag, renewed_at = None, time.monotonic()
        while True:
            current = s3.head_object(uri)
            is_held = current and current.size
            if current and is_held and current.etag != owner_etag:
                if owner_etag is None:
                    logger.warning(LOCK_WAIT_MESSAGE, store_uri)
                owner_etag, renewed_at = current.etag, time.monotonic()
            is_available = not is_held or time.monotonic() - renewed_at > LEASE_SECONDS
            if is_available and (etag := self._write_token(current.etag if current else None)):
                self._etag = etag
                return
            time.sleep(min(1.0, LEASE_SECONDS / RENEWALS_PER_LEASE))

    def renew(self) -> None:
        with self._renewal_lock:
            if not (etag := self._write_token(self._etag)):
                raise OSError(f"Another writer has taken over {self._uri}. Run the command again.")
            self._etag = etag

    def release(self) -> None:
        with suppress(OSError):  # The lease expires anyway, so this must not fail finished work.
            s3.put_object_if_match(self._uri, b"", etag=self._etag)

    def _write_token(self, etag: str | None) -> str | None:
        return s3.put_object_if_match(self._uri, uuid.uuid4().bytes, etag=etag)
