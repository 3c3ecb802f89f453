import av
import pytest

from eventsift.sources.synthetic import CLIP_SECONDS, EVENTS, write_synthetic_collection


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    write_synthetic_collection(directory)
    return directory


def read_clips(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.mp4")}


def test_collection_has_directory_per_event(collection):
    labeled = {f"{part}/{name}" for part in ("train", "test") for name in [*EVENTS, "background"]}
    assert {path.parent.as_posix() for path in read_clips(collection)} == labeled | {
        "train/unlabeled"
    }


def test_collection_has_unique_names_and_contents(collection):
    clips = read_clips(collection)
    assert len({path.name for path in clips}) == len(set(clips.values())) == len(clips)


def test_write_synthetic_collection_is_deterministic(collection, tmp_path):
    write_synthetic_collection(tmp_path)
    assert read_clips(tmp_path) == read_clips(collection)


@pytest.mark.parametrize("name", [*EVENTS, "background"])
def test_clips_have_expected_duration_and_motion(collection, name):
    with av.open(str(min((collection / "test" / name).iterdir()))) as container:
        assert container.duration / av.time_base == pytest.approx(CLIP_SECONDS)
        frames = [frame.to_ndarray(format="gray").astype(int) for frame in container.decode()]
    assert (abs(frames[0] - frames[-1]) > 30).mean() > 0.01
