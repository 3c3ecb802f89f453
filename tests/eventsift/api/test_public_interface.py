"""What all public names have in common: docstrings, type checks and the error hierarchy."""

import inspect
import re

import pytest

import eventsift

EXPORTS = [getattr(eventsift, name) for name in eventsift.__all__]
CALLABLES = [
    *filter(inspect.isfunction, EXPORTS),
    eventsift.FeatureExtractor,
    eventsift.FeatureExtractor.extract,
    eventsift.Model.save,
    eventsift.Model.score,
    eventsift.Model.with_operating_point,
    eventsift.RobustDictionaryClassifier,
    eventsift.Trainer.score,
    eventsift.Trainer.train,
]


@pytest.mark.parametrize("function", CALLABLES, ids=lambda function: function.__qualname__)
def test_docstring_names_each_parameter(function):
    parameters = inspect.signature(function).parameters.keys() - {"self"}
    # Without a section that lists the parameters, their names are in backticks.
    has_section = re.search("Args:|Parameters", function.__doc__)
    pattern = r"^ *\w+(?:, \w+)*(?: ?:|$)" if has_section else r"`\w+`"
    entries = re.findall(pattern, function.__doc__, re.MULTILINE)
    assert parameters <= set(re.findall(r"\w+", " ".join(entries)))


def test_public_errors_derive_from_eventsift_error():
    errors = [x for x in EXPORTS if inspect.isclass(x) and issubclass(x, BaseException)]
    assert eventsift.InputError in errors
    assert [error for error in errors if not issubclass(error, eventsift.EventsiftError)] == []


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("load_model", {"path": 3}, "path must be str or os.PathLike, but got int"),
        ("open_store", {"path": None}, "path must be str or os.PathLike, but got NoneType"),
        ("FeatureExtractor", {"fps": "1"}, "fps must be float or None, but got str"),
        ("extract", {"sources": [3], "out": "s"}, "each item of sources must be str or os.Path"),
        ("extract", {"sources": "v", "out": "s", "workers": 1.5}, "workers must be int or None"),
        ("train", {"sources": "v", "labels": 3}, "labels must be str, os.PathLike, .*got int"),
        ("train", {"sources": {"a": [1.0]}}, "FeatureExtractor.extract.* 'a' has list"),
        ("train", {"sources": "v", "progress": "yes"}, "progress must be bool or Callable"),
        ("train", {"sources": "v", "cancel": True}, "cancel must be Event or None"),
        ("score", {"model": "m", "sources": b"v"}, "sources must be str, .*but got bytes"),
        ("score", {"model": "m", "sources": "v", "window": "4"}, "window must be float or None"),
        ("evaluate", {"scores": 0.5, "labels": "l"}, "scores must be .*Scores.*got float"),
    ],
)
def test_wrong_argument_type_names_parameter_and_accepted_types(name, arguments, message):
    with pytest.raises(eventsift.ArgumentTypeError, match=message) as raised:
        getattr(eventsift, name)(**arguments)
    assert isinstance(raised.value, TypeError)
    assert isinstance(raised.value, eventsift.InputError)
