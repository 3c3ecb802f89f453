"""Argument parsing for the tools."""

import argparse
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path


def parse_path(text: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(text)))


def make_parser(tool_name: str, description: str | None) -> argparse.ArgumentParser:
    """Return the parser of `python -m tools.<tool_name>`, with its `data` argument."""
    parser = argparse.ArgumentParser(
        f"python -m tools.{tool_name}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("data", type=parse_path, help="the directory of clips")
    return parser


def parse_sections(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None, sections: Mapping[str, object]
) -> argparse.Namespace:
    """Parse `argv`, with `--work` and a selection from `sections` added to `parser`."""
    parser.add_argument("sections", nargs="*", choices=list(sections), help="all by default")
    parser.add_argument("--work", type=parse_path, required=True, help="the cache directory")
    options = parser.parse_intermixed_args(argv)
    options.sections = {name: sections[name] for name in options.sections or sections}
    return options


def print_sections[Context](
    sections: Mapping[str, Callable[[Context], str]], context: Context
) -> None:
    for name, run_section in sections.items():
        print(f"## {name}\n\n{run_section(context)}\n", flush=True)
