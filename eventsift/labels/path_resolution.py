"""Resolving the `video` cell of a label to candidate videos."""

import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from eventsift.encoding.filesystem import get_filesystem
from eventsift.formats.cells import FILE_SUFFIX, iter_path_spellings, normalize_case
from eventsift.formats.diagnostics import SourceName
from eventsift.formats.trecvid import strip_clip_prefix
from eventsift.labels.label import Label

SIGNATURE_BYTES = 2**16
# A name with more candidates is ambiguous without further checks, which keeps the time linear.
MAX_CANDIDATES = 16
_YOUTUBE_ID = re.compile(r"(v_)?([\w-]{11})")
_ROOTED_PATH = re.compile(r"/|~/|\.\./|[A-Za-z]\w*:/")

# The former and the current directory of a collection.
type Relocation = tuple[str, str]


def resolve_label_paths(labels: Sequence[Label], videos: Sequence[str]) -> list[list[int]]:
    """Return, for each of `labels`, the indices of the `videos` that it can denote."""
    cells = list(dict.fromkeys((label.source, label.video) for label in labels))
    index = _PathIndex(videos, (name for _, text in cells for name in _iter_names(text)))
    directories = {
        source: str(source.parent if isinstance(source, Path) else Path.cwd())
        for source in {source for source, _ in cells}
    }
    candidates: dict[SourceName | None, dict[str, list[int]]] = defaultdict(dict)
    for source, text in cells:
        candidates[source][text] = _find_candidates(text, directories[source], index)
    for source, by_text in candidates.items():
        by_text.update(_find_relocated(by_text, directories[source], index))
    return [candidates[label.source][label.video] for label in labels]


class _PathIndex:
    """Indices of `videos` by path, path suffix and id, for the suffixes of `names` only."""

    def __init__(self, videos: Sequence[str], names: Iterable[str]) -> None:
        self.videos = videos
        self.by_path: dict[str, int] = {}
        self.by_suffix: dict[str, list[int]] = {}
        self.by_id: dict[str, list[int]] = {}
        keys = {suffix for name in names for suffix in _iter_suffixes(normalize_case(name))}
        keys |= {_strip_leading_zeros(key) for key in keys}
        self._keys = keys | {FILE_SUFFIX.sub("", key) for key in keys}
        for index, video in enumerate(videos):
            directory, slash, name = normalize_case(video).rpartition("/")
            if name in self._keys:
                self.by_path[video] = index
                self._add_path(self.by_suffix, directory + slash + name, index)
            stem = _strip_extension(name)
            for key in set(map(_strip_leading_zeros, (stem, strip_clip_prefix(stem)))) & self._keys:
                self._add_path(self.by_id, directory + slash + key, index)

    def _add_path(self, indices: dict[str, list[int]], path: str, index: int) -> None:
        for suffix in _iter_suffixes(path):
            if suffix not in self._keys:
                break
            indices.setdefault(suffix, []).append(index)


def _find_candidates(text: str, directory: str, index: _PathIndex) -> list[int]:
    for name in _iter_names(text):
        for path in (_resolve_path(name, directory), name):
            if (exact := index.by_path.get(path)) is not None:
                return [exact]
        if candidates := index.by_suffix.get(normalize_case(name)):
            return _select_closest(candidates, name, index.videos, has_extension=True)
        if candidates := index.by_id.get(_strip_leading_zeros(normalize_case(name))):
            # A spreadsheet drops zeros and never adds them: 7 may be 007, but 007 is not 7.
            if re.fullmatch(r"0|[1-9]\d*", name):
                return candidates
            if candidates := _select_closest(candidates, name, index.videos, has_extension=False):
                return candidates
        # The rows of a feature matrix may be named without an extension.
        stem = FILE_SUFFIX.sub("", name)
        if candidates := index.by_suffix.get(normalize_case(stem)):
            return _select_closest(candidates, stem, index.videos, has_extension=True)
    return []


def _select_closest(
    candidates: list[int], name: str, videos: Sequence[str], *, has_extension: bool
) -> list[int]:
    """Return the `candidates` that end in `name` exactly, or else case-insensitively."""
    if len(candidates) > MAX_CANDIDATES:
        return candidates
    paths = {i: videos[i] if has_extension else _strip_extension(videos[i]) for i in candidates}
    for normalize in (_normalize_unicode, normalize_case, strip_clip_prefix):
        suffix = "/" + normalize(name).lstrip("/")
        if closest := [i for i in candidates if f"/{normalize(paths[i])}".endswith(suffix)]:
            return closest
    return []


def _find_relocated(
    candidates_by_text: dict[str, list[int]], directory: str, index: _PathIndex
) -> dict[str, list[int]]:
    """Match the unresolved paths of one table that denote a copy, a link or a former location."""
    matches: dict[str, list[int]] = {}
    relocations: dict[str, tuple[Relocation, list[int]]] = {}
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for text, resolved in candidates_by_text.items():
        name = _normalize_path(text.replace("\\", "/"))
        if resolved:
            if name.startswith("/") or not get_filesystem(name).is_local:
                votes[""][""] += 1
            continue
        suffixes = [x for x in _iter_suffixes(normalize_case(name)) if x in index.by_suffix]
        if not suffixes:
            continue
        candidates = index.by_suffix[suffixes[-1]]
        first_path = index.videos[candidates[0]]
        signature = _read_signature(_resolve_path(name, directory))
        if signature is not None and _read_signature(first_path) is not None:
            matches[text] = [
                candidate
                for candidate in candidates[:MAX_CANDIDATES]
                if _read_signature(index.videos[candidate]) == signature
            ]
        elif _ROOTED_PATH.match(name):
            old, new = (normalize_case(x).removesuffix(suffixes[-1]) for x in (name, first_path))
            relocations[text] = (old, new), candidates
            if len(candidates) == 1:
                votes[old][new] += 1
    for text, (relocation, candidates) in relocations.items():
        if _is_consistent(relocation, votes, is_unique=len(candidates) == 1):
            matches[text] = candidates
    return matches


def _is_consistent(
    relocation: Relocation, votes: dict[str, Counter[str]], *, is_unique: bool
) -> bool:
    """Return whether `relocation` agrees with the `votes` of the table's other paths.

    If they show that /old became /new, then /old/dog/1.mp4 is missing; it is not /new/cat/1.mp4.
    """
    old, new = relocation
    ancestors = ["", *(old[: slash.end()] for slash in re.finditer("/", old))][:-1]
    if any(ancestor in votes for ancestor in ancestors):
        return False
    return not is_unique or 2 * votes[old][new] > votes[old].total()


def _iter_names(text: str) -> Iterator[str]:
    yield from map(_normalize_path, iter_path_spellings(text))
    if id_match := _YOUTUBE_ID.fullmatch(text):
        # ActivityNet's files and annotations differ in whether an id has this prefix.
        yield id_match[2] if id_match[1] else f"v_{text}"


def _normalize_path(name: str) -> str:
    return get_filesystem(name).normalize(name)


def _resolve_path(name: str, directory: str) -> str:
    if not get_filesystem(name).is_local:
        return name
    name = os.path.expanduser(name) if name.startswith("~/") else name
    return posixpath.normpath(posixpath.join(directory, name))


def _iter_suffixes(path: str) -> Iterator[str]:
    """Yield the file name, then suffixes of one more component each, up to the whole `path`."""
    slash = len(path)
    while (slash := path.rfind("/", 0, slash)) >= 0:
        yield path[slash + 1 :]
    yield path


def _strip_extension(path: str) -> str:
    return posixpath.splitext(path)[0]


def _strip_leading_zeros(path: str) -> str:
    directory, slash, name = path.rpartition("/")
    return directory + slash + (name.lstrip("0") or "0") if name.isdigit() else path


def _normalize_unicode(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _read_signature(path: str) -> tuple[int, bytes] | None:
    """Return the size and first bytes of `path`, which identify a copy, or None if unreadable."""
    try:
        if not Path(path).is_file():
            return None
        with Path(path).open("rb") as file:
            return os.fstat(file.fileno()).st_size, file.read(SIGNATURE_BYTES)
    except OSError:
        return None
