import pytest

from eventsift.extraction.workers.client import DecoderClient


@pytest.fixture(scope="module")
def decoder():
    with DecoderClient() as decoder:
        yield decoder
