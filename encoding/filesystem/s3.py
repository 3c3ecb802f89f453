"""Objects in S3-compatible storage, with the standard AWS configuration and credential chain."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from .base import FileStat, FileSystem, S3Uri

SCHEME = "s3://"
TIMEOUT_SECONDS = 20.0  # to connect, and for each read
MAX_ATTEMPTS = 4
CHUNK_BYTES = 2**20


class ObjectMetadata(NamedTuple):
    uri: str
    size: int
    modified_ns: int
    etag: str


class S3FileSystem(FileSystem):
    is_local = False

    def resolve(self, name: str) -> S3Uri:
        return S3Uri(SCHEME + name.removeprefix(SCHEME).rstrip("/"))

    def normalize(self, name: str) -> str:
        return name

    def get_browser_url(self, name: str) -> None:
        return None

    def stat(self, name: str) -> FileStat:
        if metadata := head_object(name):
            return FileStat(metadata.size, metadata.modified_ns)
        raise FileNotFoundError("there is no such object")

    def is_directory(self, name: str) -> bool:
        return head_object(name.rstrip("/")) is None and any(list_objects(name))

    def iter_files(
        self, directory: str, include_directory: Callable[[str], bool] = lambda name: True
    ) -> Iterator[tuple[str, FileStat]]:
        prefix = directory.rstrip("/") + "/"
        for uri, size, modified_ns, _ in list_objects(prefix):
            if all(map(include_directory, uri.removeprefix(prefix).split("/")[:-1])):
                yield uri, FileStat(size, modified_ns)

    @contextmanager
    def fetch(self, name: str) -> Iterator[str]:
        # An unlinked file is removed however the process ends.
        with tempfile.TemporaryFile() as file:
            file.writelines(iter_chunks(name))
            file.flush()
            yield f"/proc/{os.getpid()}/fd/{file.fileno()}"


def head_object(uri: str) -> ObjectMetadata | None:
    """Return the metadata of the object at `uri`, or None if there is no such object."""
    try:
        with _open_request(uri) as (client, target):
            if not target["Key"]:
                return None
            try:
                response = client.head_object(**target)
            except client.exceptions.ClientError as error:
                if _get_http_status(error) == 404:
                    raise
                # A HEAD response has no body, so only a GET reports the cause.
                response = client.get_object(**target)
                response["Body"].close()
            return _parse_metadata(uri, response["ContentLength"], response)
    except FileNotFoundError:
        return None
    except PermissionError:
        # S3 responds with 403 for a missing key, unless the caller may list the whole bucket.
        if _is_missing_from_listing(uri):
            return None
        raise


def list_objects(uri: str) -> Iterator[ObjectMetadata]:
    """Yield every object under the directory `uri`, except directory markers."""
    objects = _list_prefix(uri.rstrip("/") + "/")
    return (metadata for metadata in objects if not metadata.uri.endswith("/"))


def iter_chunks(uri: str) -> Iterator[bytes]:
    """Yield the content of the object at `uri`. A stalled or dropped download is resumed."""
    with _open_request(uri) as (client, target):
        from botocore.exceptions import HTTPClientError, IncompleteReadError

        response = client.get_object(**target)
        etag = response["ETag"]
        offset = failure_count = 0
        while True:
            try:
                with closing(response["Body"]) as body:
                    for chunk in body.iter_chunks(CHUNK_BYTES):
                        offset, failure_count = offset + len(chunk), 0
                        yield chunk
                return
            except HTTPClientError, IncompleteReadError:
                failure_count += 1
                if failure_count == MAX_ATTEMPTS:
                    raise
            response = client.get_object(**target, Range=f"bytes={offset}-", IfMatch=etag)


def put_object_if_match(uri: str, content: bytes, *, etag: str | None) -> str | None:
    """Write `content` if the object at `uri` has `etag` or, with `etag=None`, does not exist.

    Return the new ETag, or None if another writer was first with different content.
    """
    condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
    with suppress(FileNotFoundError), _open_request(uri) as (client, target):
        try:
            return str(client.put_object(**target, Body=content, **condition)["ETag"])
        except client.exceptions.ClientError as error:
            if _get_http_status(error) not in (409, 412):
                raise
        # The conflict may be with an earlier attempt of this write, whose response was lost.
        response = client.get_object(**target)
        if response["Body"].read() == content:
            return str(response["ETag"])
    return None


def get_storage_options() -> dict[str, str]:
    """Return the endpoint and region for Lance, which resolves and refreshes credentials itself."""
    with _open_request(SCHEME) as (client, _):
        endpoint = client.meta.endpoint_url
    if ".amazonaws.com" in endpoint:  # Lance looks up the bucket's region.
        return {}
    allow_http = str(endpoint.startswith("http://")).lower()
    return {"endpoint": endpoint, "region": client.meta.region_name, "allow_http": allow_http}


def _is_missing_from_listing(uri: str) -> bool:
    """Return whether a listing, which a policy may limit to a prefix, shows no object at `uri`."""
    with suppress(PermissionError):
        first = next(_list_prefix(uri), None)
        return first is None or first.uri != uri
    with suppress(PermissionError):
        return any(list_objects(uri))
    return False


def _list_prefix(prefix: str) -> Iterator[ObjectMetadata]:
    with _open_request(prefix) as (client, target):
        bucket = target["Bucket"]
        paginator = client.get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=bucket, Prefix=target["Key"]):
            for item in page.get("Contents", ()):
                yield _parse_metadata(f"{SCHEME}{bucket}/{item['Key']}", item["Size"], item)


def _parse_metadata(uri: str, size: int, fields: dict[str, Any]) -> ObjectMetadata:
    # A listing gives milliseconds, but a HEAD request gives whole seconds.
    seconds = int(fields["LastModified"].timestamp())
    return ObjectMetadata(uri, size, seconds * 10**9, fields.get("ETag", ""))


def _get_http_status(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


@contextmanager
def _open_request(uri: str) -> Iterator[tuple[Any, dict[str, str]]]:
    """Yield a client and the Bucket and Key of `uri`, and translate failures into OSError."""
    if find_spec("boto3") is None:
        raise OSError(f"{uri} needs boto3, which the s3 extra installs.")
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = uri.removeprefix(SCHEME).partition("/")
    environment = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    try:
        yield _create_client(environment), {"Bucket": bucket, "Key": key}
    except (BotoCoreError, ClientError, ValueError) as error:
        code = error.response["Error"].get("Code") if isinstance(error, ClientError) else None
        if code in ("404", "NoSuchKey"):
            raise FileNotFoundError(f"{uri}: there is no such object") from error
        if code == "AccessDenied":
            raise PermissionError(f"{uri}: {error}") from error
        _create_client.cache_clear()  # The user may log in again, in this same process.
        raise OSError(f"{uri}: {error}") from error


@lru_cache(maxsize=1)
def _create_client(environment: frozenset[tuple[str, str]]) -> Any:
    import boto3  # It is optional, and slow to import.
    from botocore.config import Config

    config = Config(
        connect_timeout=TIMEOUT_SECONDS,
        read_timeout=TIMEOUT_SECONDS,
        retries={"mode": "standard", "total_max_attempts": MAX_ATTEMPTS},
        max_pool_connections=64,
        request_checksum_calculation="when_required",  # Not every server has the newer checksums.
    )
    session = boto3.Session(region_name=dict(environment).get("AWS_REGION"))  # boto3 ignores it.
    return session.client("s3", config=config)
