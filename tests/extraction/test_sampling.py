import math

import pytest

from eventsift.extraction.sampling import Sampling


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("fps", value) for value in (0, -1, math.nan, math.inf, "1", None)),
        *(("max_frames", value) for value in (0, -3, 2.5, "9")),
        *(("start_seconds", value) for value in (-1, math.nan, math.inf)),
        *(("end_seconds", value) for value in (0, -1, math.nan)),
    ],
)
def test_sampling_names_invalid_parameter(name, value):
    with pytest.raises(ValueError, match=f"{name} must .* not {value!r}"):
        Sampling(**{name: value})


def test_sampling_requires_end_after_start():
    with pytest.raises(ValueError, match=r"above the start \(5\), not 5"):
        Sampling(start_seconds=5, end_seconds=5)
