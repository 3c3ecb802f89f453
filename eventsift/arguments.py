"""Run-time checks of the public functions' arguments against their type annotations."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral, Real
from types import NoneType
from typing import Any, Literal, TypeAliasType, Union, cast, get_args, get_origin

import numpy as np

from eventsift.errors import ArgumentTypeError

# NumPy scalars pass wherever the Python type does.
_RUNTIME_TYPES: dict[type, Any] = {int: Integral, float: Real, bool: (bool, np.bool_, Integral)}
_TYPE_NAMES: dict[type, str] = {NoneType: "None", os.PathLike: "os.PathLike"}


def check_arguments[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Wrap `function` to raise `ArgumentTypeError` for an argument of an unannotated type."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        signature = _get_signature(function)
        bound = signature.bind(*arguments, **options)
        for name, value in bound.arguments.items():
            if (annotation := signature.parameters[name].annotation) is not signature.empty:
                bound.arguments[name] = _check_value(name, value, (annotation,))
        return function(*bound.args, **bound.kwargs)

    return call


_get_signature = functools.cache(inspect.signature)


def _check_value(name: str, value: object, annotations: tuple[object, ...]) -> object:
    """Return `value`, with an iterable read into a list so that its items can be checked."""
    types, item_annotations = _split_annotations(annotations)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if any(isinstance(value, _RUNTIME_TYPES.get(each, each)) for each in types):
        return value
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    if item_annotations and is_collection:
        items = cast(Iterable[object], value)
        return [_check_value(f"each item of {name}", item, item_annotations) for item in items]
    accepted = _format_types(types)
    if item_annotations:
        accepted += f", or an iterable of {_format_types(_split_annotations(item_annotations)[0])}"
    raise ArgumentTypeError(f"{name} must be {accepted}, but got {type(value).__name__}.")


@functools.cache
def _split_annotations(annotations: tuple[Any, ...]) -> tuple[list[type], tuple[object, ...]]:
    """Return the classes that `annotations` accept, and the item annotations of their iterables."""
    members = [member for annotation in annotations for member in _expand_union(annotation)]
    types = dict.fromkeys(get_origin(member) or member for member in members)
    item_annotations = tuple(get_args(m)[0] for m in members if get_origin(m) is Iterable)
    return [each for each in types if each is not Iterable], item_annotations


def _expand_union(annotation: Any) -> Iterator[Any]:
    if isinstance(annotation, TypeAliasType):
        yield from _expand_union(annotation.__value__)
    elif get_origin(annotation) is Union:
        for member in get_args(annotation):
            yield from _expand_union(member)
    else:
        # For a literal, the function itself reports a wrong value with the supported ones.
        yield str if get_origin(annotation) is Literal else annotation


def _format_types(types: list[type]) -> str:
    *others, last = (_TYPE_NAMES.get(each, each.__name__) for each in types)
    return f"{', '.join(others)} or {last}" if others else last
