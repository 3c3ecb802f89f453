"""Any input gives a result or an InputError."""

import io
import math
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eventsift import InputError, evaluate
from eventsift.formats.matrices import FeatureMatrix
from eventsift.formats.path_lists import read_path_list
from eventsift.labels.events import read_events
from eventsift.labels.reading import read_labels
from tests.eventsift.formats.table_files import write_workbook

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100)
HEADERS = [
    "video,event",
    "video,label,a,b",
    "video,event,label,start,end",
    "video,event,start_ms,duration",
    "video,event,score,detected",
    "event,description",
    "TrialID,Targ",
    "TrialID,Score,Rank",
    "ClipID,EventID,INSTANCE_TYPE",
]
TOKENS = ["a", "a.dog", "dog", "", "1", "0", "2.5", "1,200", "1:30", "1e999", "-1", "none", "yes"]
CELLS = st.sampled_from(TOKENS) | st.text("ab01²٣.,:;|[]'\"\\ \n\0é", max_size=6)
MUTATIONS = st.lists(st.tuples(st.integers(0, 2**16), st.integers(0, 255)), max_size=3)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def mutate_bytes(content, mutations):
    mutated = bytearray(content)
    for index, value in mutations:
        mutated[index % len(mutated)] = value
    return bytes(mutated)


def check_table_readers(path):
    with suppress(InputError):
        for label in read_labels(path):
            assert label.video
            assert 0 <= label.interval[0] < label.interval[1]
    with suppress(InputError):
        assert all(read_events(path))
    with suppress(InputError):
        assert read_path_list(path)
    with suppress(InputError):
        mean = evaluate(path, labels=[{"video": "a", "event": "dog"}]).mean_average_precision
        assert math.isnan(mean)  # The labels have no negative.


@settings(SEEDED)
@given(st.sampled_from(HEADERS), st.data(), st.sampled_from(["utf-8", "utf-16"]), MUTATIONS)
def test_text_table_gives_result_or_input_error(directory, header, data, encoding, mutations):
    row = st.tuples(*[CELLS] * len(header.split(",")))
    rows = data.draw(st.lists(row, min_size=1, max_size=3))
    lines = [",".join('"' + cell.replace('"', '""') + '"' for cell in row) for row in rows]
    content = "\n".join([header, *lines]).encode(encoding)
    for variant in (content, mutate_bytes(content, mutations)):
        (directory / "t.csv").write_bytes(variant)
        check_table_readers(directory / "t.csv")


@pytest.fixture(scope="module")
def workbook_members(directory):
    path = write_workbook(directory / "t.xlsx", Sheet1=[["video", "event"], ["a", "dog"], [7, 1.5]])
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "theme" not in name}


@settings(SEEDED)
@given(MUTATIONS, MUTATIONS)
def test_workbook_gives_result_or_input_error(directory, workbook_members, sheet, container):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in workbook_members.items():
            content = mutate_bytes(content, sheet) if "sheet1" in name else content
            archive.writestr(zipfile.ZipInfo(name), content)
    (directory / "t.xlsx").write_bytes(mutate_bytes(buffer.getvalue(), container))
    check_table_readers(directory / "t.xlsx")


@pytest.mark.filterwarnings("ignore")
@settings(SEEDED, max_examples=200)
@given(
    st.sampled_from(["video", "features"]),
    st.sampled_from(["<f4", "<f8", ">i2", "<U0", "<U1", ">U2", "|S8", "|O", "|V0", "2f4", "x", 1]),
    st.lists(st.sampled_from([-2, 0, 1, 2, 4, 2**40, 2**70]), max_size=3).map(tuple),
    st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]),
    MUTATIONS,
    MUTATIONS,
)
def test_npz_gives_result_or_input_error(directory, key, dtype, shape, method, header, container):
    arrays = {"video": np.array(["aa", "bb"]), "features": np.ones((2, 2), np.float32)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            fields = np.lib.format.header_data_from_array_1_0(array)
            stream = io.BytesIO()
            if name == key and not (header or container):
                fields |= {"descr": dtype, "shape": shape}
            np.lib.format.write_array_header_1_0(stream, fields)
            content = mutate_bytes(stream.getvalue() + array.tobytes(), header * (name == key))
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content, method)
    (directory / "f.npz").write_bytes(mutate_bytes(buffer.getvalue(), container))
    with suppress(InputError):
        matrix = FeatureMatrix(directory / "f.npz")
        assert len(matrix.names) == 2
        assert matrix.recipe.view_sizes["features"] > 0
