import zipfile

import numpy as np
import pytest

import eventsift
from eventsift import FormatError, InputError
from eventsift.formats.matrices import FeatureMatrix
from eventsift.sources.discovery import find_videos
from tests.support.stores import make_event_layout, make_synthetic_store

NAMES = list(make_event_layout(4, "dog", "cat"))
WIDTH = 24


def make_features(seed=0):
    """The first four rows are shifted along one direction, and the next four along another."""
    rows = np.random.default_rng(seed).normal(1, 0.3, (len(NAMES), WIDTH))
    rows[:4, :3] += 2
    rows[4:8, 3:6] += 2
    return rows


def write_matrix(path, rows=None, names=NAMES, *, writer=np.savez):
    writer(path, video=names, features=make_features() if rows is None else rows)
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("matrix")
    return eventsift.train(write_matrix(directory / "train.npz"), out=directory / "model").model


def test_matrix_trains_and_scores_unseen_rows(model, tmp_path):
    scores = eventsift.score(model, write_matrix(tmp_path / "test.npz", make_features(seed=1)))
    for event in ("dog", "cat"):
        assert {row.video.split("/")[0] for row in scores.ranked(event, top=4)} == {event}
    assert eventsift.info(model).recipe == {"backbone": "external", "views": {"features": WIDTH}}
    assert eventsift.info(tmp_path / "test.npz").videos == len(NAMES)


@pytest.mark.parametrize("writer", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "transform",
    [
        np.asfortranarray,
        lambda rows: rows.astype(">f4"),
        lambda rows: (rows * 1000).astype(np.float16),
        lambda rows: (rows * 1e5).astype(np.int32),
        lambda rows: rows * 1e200,
        lambda rows: rows * 1e-200,
    ],
)
def test_matrix_ignores_dtype_order_and_scale(tmp_path, writer, transform):
    matrix = FeatureMatrix(
        write_matrix(tmp_path / "f.npz", transform(make_features()), writer=writer)
    )
    expected = make_features()[[5, 2]]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert matrix.read_vectors(np.array([5, 2]))["features"] == pytest.approx(expected, abs=1e-3)


def test_npy_reads_names_from_text_file(model, tmp_path):
    np.save(tmp_path / "f.npy", make_features())
    with pytest.raises(InputError, match=r"has no names.*f\.txt"):
        eventsift.score(model, tmp_path / "f.npy")
    (tmp_path / "f.txt").write_text("\r\n".join(NAMES) + "\r\n\r\n", encoding="utf-8-sig")
    expected = list(eventsift.score(model, write_matrix(tmp_path / "f.npz")))
    assert list(eventsift.score(model, tmp_path / "f.npy")) == expected


def test_train_accepts_matrices_as_unlabeled_and_concepts(tmp_path, monkeypatch):
    monkeypatch.setattr("eventsift.detection.training.compute_text_similarities", lambda *_: None)
    (tmp_path / "labels.csv").write_text("video,event\n0,dog\n1.mp4,dog\n9,background\n")
    (dog,) = eventsift.train(
        write_matrix(tmp_path / "f.npz", names=np.arange(len(NAMES))),
        labels=tmp_path / "labels.csv",
        unlabeled=write_matrix(tmp_path / "unlabeled.npz", make_features(1)),
        concepts=write_matrix(
            tmp_path / "wolf.npz", make_features(2)[:4], [b"a", b"b", b"c", b"d"]
        ),
        out=tmp_path / "model",
    ).events
    assert (dog.positives, dog.negatives, dog.unlabeled, dog.concepts) == (2, 1, 29, ["wolf"])


def test_export_scores_match_store(tmp_path, monkeypatch):
    # A matrix has no bundled background rows.
    monkeypatch.setattr("eventsift.detection.bank_training.load_background", lambda _: None)
    store = make_synthetic_store(tmp_path / "store", make_event_layout(2, "dog"))
    archive = eventsift.export(store, out=tmp_path / "f.npz")
    eventsift.train(archive, out=tmp_path / "model")
    eventsift.train(store, out=tmp_path / "store.model")
    scores = eventsift.score(tmp_path / "model", archive)
    expected = eventsift.score(tmp_path / "store.model", store)
    assert scores.videos == expected.videos
    assert scores.values == pytest.approx(expected.values, abs=1e-3)
    with pytest.raises(FormatError, match="eventsift's own vgg16 vectors"):
        eventsift.score(tmp_path / "model", store)


def test_more_views_allow_zeros_and_require_same_order(tmp_path):
    views = {
        "features": make_features(),
        "sound": np.zeros((len(NAMES), 2)),
        "motion": make_features(1),
    }
    np.savez(tmp_path / "a.npz", video=NAMES, more_views=["sound", "motion"], **views)
    np.savez(tmp_path / "b.npz", video=NAMES, more_views=["motion", "sound"], **views)
    model = eventsift.train(tmp_path / "a.npz", out=tmp_path / "model").model
    assert eventsift.score(model, tmp_path / "a.npz").ranked("cat")[0].video.startswith("cat/")
    with pytest.raises(FormatError, match=r"24 motion \+ 2 sound, and"):
        eventsift.score(model, tmp_path / "b.npz")


def test_matrix_model_rejects_raw_video(model, tmp_path):
    (clip := tmp_path / "clip.mp4").touch()
    narrow, whole = (
        write_matrix(tmp_path / "n.npz", make_features()[:, :5]),
        write_matrix(tmp_path / "w.npz"),
    )
    original_files, out = set(tmp_path.iterdir()), tmp_path / "out"
    with pytest.raises(FormatError, match=r"has rows of 5 features, .* has rows of 24 features"):
        eventsift.score(model, narrow, out=out)
    for attempt in (
        lambda: eventsift.score(model, clip, out=out),
        lambda: eventsift.score(model, whole, out=out, window=5),
        lambda: eventsift.train(whole, unlabeled=clip, out=out),
        lambda: eventsift.train(whole, backbone="siglip", out=out),
        lambda: eventsift.extract(whole, out=out),
        lambda: eventsift.extract(clip, codebook=model, out=out),
    ):
        with pytest.raises(FormatError, match="as a row of 24 features"):
            attempt()
    assert set(tmp_path.iterdir()) == original_files


def test_matrix_report_has_no_thumbnails(model, tmp_path, caplog):
    (clip := tmp_path / "clip.mp4").touch()
    matrix = write_matrix(tmp_path / "f.npz", make_features()[:1], [str(clip)])
    eventsift.score(model, matrix, report=tmp_path / "report.html")
    assert "clip.mp4" in (tmp_path / "report.html").read_text()
    assert "trained on a feature matrix" in caplog.text


def test_matrices_reject_name_collision(model, tmp_path):
    first, same = write_matrix(tmp_path / "a.npz"), write_matrix(tmp_path / "b.npz")
    assert len(eventsift.score(model, [first, same]).videos) == len(NAMES)
    with pytest.raises(InputError, match="different features for"):
        eventsift.score(model, [first, write_matrix(tmp_path / "c.npz", make_features(1))])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": [[1, 2], [np.nan, 1]]}, r'"b" \(index 1\) holds NaN or infinity'),
        ({"features": [[-np.inf, 2], [1, 1]]}, '"a" .* holds NaN or infinity'),
        ({"features": [[1, 2], [0, 0]]}, '"b" .* is all zeros'),
        ({"features": np.ones((0, 3))}, r"shape \(0, 3\)"),
        ({"features": np.ones((2, 3, 4))}, r"shape \(2, 3, 4\)"),
        ({"features": np.ones((2, 3), complex)}, "real numbers"),
        ({"features": np.ones((3, 2))}, "3 rows, but there are 2 names. Transpose"),
        ({"video": ["a", "./a"]}, '2 rows are named "a"'),
        ({"video": ["a", ""]}, "index 1 is empty"),
        ({"video": [0.5, 1.5]}, "list of names"),
        ({"video": np.array(["a", "b"], object)}, "pickled .* dtype=str"),
    ],
)
def test_matrix_rejects_invalid_array(tmp_path, arrays, message):
    np.savez(tmp_path / "f.npz", **{"video": ["a", "b"], "features": np.eye(2)} | arrays)
    with pytest.raises(InputError, match=message):
        eventsift.info(tmp_path / "f.npz")


def test_matrix_rejects_corrupt_file(tmp_path):
    np.savez(tmp_path / "unnamed.npz", make_features())
    with pytest.raises(InputError, match='no array "video", only "arr_0"'):
        eventsift.info(tmp_path / "unnamed.npz")
    np.save(tmp_path / "f.npy", make_features())
    for file in (tmp_path / "f.npy", write_matrix(tmp_path / "f.npz")):
        for length in (900, 20, 0):
            file.write_bytes(file.read_bytes()[:length])
            with pytest.raises(InputError, match="corrupt, or not a NumPy file"):
                eventsift.info(file)


def test_matrices_allow_identical_multi_view_files(tmp_path):
    paths = [tmp_path / "a.npz", tmp_path / "b.npz"]
    for path in paths:
        views = {"features": make_features(), "motion": make_features(1)[:, :5]}
        np.savez(path, video=NAMES, more_views=["motion"], **views)
    assert len(find_videos(paths)) == len(NAMES)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("shape", [(2, 10**13), (2, 3), (2, 1)])
def test_matrix_rejects_false_shape(tmp_path, compression, shape):
    with zipfile.ZipFile(tmp_path / "f.npz", "w", compression) as archive:
        with archive.open("features.npy", "w") as member:
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
            member.write(np.ones((2, 2)).tobytes())
        with archive.open("video.npy", "w") as member:
            np.save(member, np.array(["a", "b"]))
    with pytest.raises(InputError, match=r"declares shape .* but holds 32 bytes"):
        FeatureMatrix(tmp_path / "f.npz")
