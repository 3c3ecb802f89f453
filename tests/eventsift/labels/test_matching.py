import random
from pathlib import Path

import pytest

from eventsift.errors import InputError
from eventsift.labels.label import Label
from eventsift.labels.matching import match_labels

TABLE = Path("/data/labels.csv")
VIDEOS = [
    "/data/dog/1.mp4",
    "/data/cat/1.mp4",
    "/data/cat/0042.mp4",
    "/data/cat/Fe\u0302te.MOV",
    "/data/cat/caf\udce9.mp4",
    "/data/top.mp4",
    "/data/cat/top.mp4",
    "/data/cat/7.mp4",
    "/data/cat/007.mp4",
    "/data/cat/Case.mp4",
    "/data/cat/case.mp4",
    "/data/cat/xab.v2.mp4",
]


def make_positives(*names, table=TABLE):
    return [
        Label(name, f"e{row}", True, source=table, row=row) for row, name in enumerate(names, 2)
    ]


def match_names(*names, videos=VIDEOS, table=TABLE):
    return [videos[i] for i, _ in match_labels(make_positives(*names, table=table), videos).labels]


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("/data/dog/1.mp4", 0),
        ("./dog//1.mp4", 0),
        ("../data/dog/1.mp4", 0),
        ("cat\\1.mp4", 1),
        ("cat/1", 1),
        ("0042", 2),
        ("42", 2),
        ("fête.mov", 3),
        ("Fête", 3),
        ("caf\\xe9.mp4", 4),
        ("top.mp4", 5),
        ("007", 8),
        ("7.mp4", 7),
        ("Case.mp4", 9),
        ("case", 10),
        ("cat\\xab.v2.mp4", 11),
        ("xab.v2", 11),
        ("/old/root/dog/1.mp4", 0),
        ("C:\\Users\\me\\Videos\\cat\\1.mp4", 1),
    ],
)
def test_match_labels_resolves_name(name, index):
    assert match_names(name) == [VIDEOS[index]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("1.mp4", "matches 2 videos"),
        ("7", "matches 2 videos"),
        ("CASE.mp4", "matches 2 videos"),
        ("/old/1.mp4", "matches 2 videos"),
        ("og/1.mp4", "matches no video"),
        ("dog/0042.mp4", "matches no video"),
        ("042", "matches no video"),
        ("0042.avi", "matches no video"),
        ("7.12346E+18", "rounded this id"),
    ],
)
def test_match_labels_rejects_ambiguous_or_unknown_name(name, message):
    with pytest.raises(InputError, match=rf"labels\.csv, row 2: .*{message}"):
        match_names(name)


@pytest.mark.parametrize("root", ["/data", "/old"])
def test_match_labels_ignores_same_name_in_other_directory(root):
    with pytest.raises(InputError, match=r"row 3: .* matches no video"):
        match_names(f"{root}/dog/1.mp4", f"{root}/dog/0042.mp4")


def test_match_labels_matches_copy_by_content(tmp_path):
    for directory, content in [("in", b"one"), ("copy", b"one"), ("other", b"two")]:
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "a.mp4").write_bytes(content)
    videos = [str(tmp_path / "in/a.mp4")]
    assert match_names("copy/a.mp4", videos=videos, table=tmp_path / "labels.csv") == videos
    with pytest.raises(InputError, match="matches no video"):
        match_names(str(tmp_path / "other/a.mp4"), videos=videos)


@pytest.mark.parametrize("seed", range(20))
def test_match_labels_requires_unique_suffix(seed):
    rng = random.Random(seed)
    paths = {
        "/v/" + "/".join(rng.choices(["a", "b", "ab"], k=rng.randint(1, 4))) for _ in range(25)
    }
    videos = sorted(f"{path}.mp4" for path in paths)
    for video in videos:
        parts = video.split("/")
        suffix = "/".join(parts[rng.randrange(1, len(parts)) :])
        candidates = [other for other in videos if other.endswith("/" + suffix)]
        if len(candidates) == 1:
            assert match_names(suffix, videos=videos) == [video]
        else:
            with pytest.raises(InputError, match=f"matches {len(candidates)} videos"):
                match_names(suffix, videos=videos)


def test_match_labels_deduplicates_and_unifies_spelling():
    labels = [
        Label("0042", "Dog show", True),
        Label("cat/0042.mp4", "dog  SHOW", True),
        Label("0042", "fête", True),
    ]
    matches = match_labels(labels, VIDEOS, event_names=["Fête"])
    assert matches.events == ["Dog show", "Fête"]
    assert [(i, label.event) for i, label in matches.labels] == [(2, "Dog show"), (2, "Fête")]


@pytest.mark.parametrize(
    ("positive_interval", "event", "negative_interval", "contradicts"),
    [
        ((), "DOG", (), True),
        ((), None, (), True),
        ((5, 9), "dog", (), True),
        ((5, 9), None, (5, 20), True),
        ((), "cat", (), False),
        ((), "dog", (5, 9), False),
        ((0, 5), "dog", (5, 9), False),
    ],
)
def test_match_labels_detects_contradiction_across_files(
    positive_interval, event, negative_interval, contradicts
):
    labels = [
        Label("0042", "dog", True, *positive_interval, source=TABLE, row=2),
        Label("0042.mp4", event, False, *negative_interval, source=Path("/more.csv"), row=9),
    ]
    if contradicts:
        with pytest.raises(InputError, match=r"labels\.csv, row 2: .*more\.csv, row 9"):
            match_labels(labels, VIDEOS)
    else:
        assert len(match_labels(labels, VIDEOS).labels) == 2
