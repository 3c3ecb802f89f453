import pytest

from tests.support.serving import get_served_store, run_server


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return get_served_store(tmp_path_factory.getbasetemp())


@pytest.fixture
def empty_server(store, tmp_path):
    with run_server(store, tmp_path / "labels.csv") as server:
        yield server


@pytest.fixture
def server(empty_server):
    """A server whose event "jump" has one positive."""
    empty_server.labels_path.write_text("video,event,label\nevent/0.mp4,jump,positive\n")
    return empty_server
