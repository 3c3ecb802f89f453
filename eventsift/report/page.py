"""The HTML file: markup, style and scripts, with the page data as inert JSON."""

import base64
import hashlib
import json
import re
from pathlib import Path
from string import Template

SIGNATURE = b"<!doctype html>\n<!-- eventsift report -->\n"
_DIRECTORY = Path(__file__).parent
_IMPORT = re.compile(r'^import \{[^}]*\} from "([^"]+)";\n', re.MULTILINE)

type JsonObject = dict[str, object]


def render_page(
    data: JsonObject,
    *,
    module: Path = _DIRECTORY / "report.js",
    extra_style: str = "",
    sources: str = "media-src file:",
) -> bytes:
    """Return a self-contained HTML page, on which the script `module` displays `data`.

    `extra_style` is more CSS, and `sources` the content security policy of what the page may load.
    """
    style = (_DIRECTORY / "page.css").read_text("utf-8") + extra_style
    script = _inline_imports(module, set())
    page = Template((_DIRECTORY / "page.html").read_text("utf-8")).substitute(
        style=style,
        script=script,
        style_hash=_compute_csp_hash(style),
        script_hash=_compute_csp_hash(script),
        sources=sources,
        # Without a "<", no name can close the script element or open another element.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )
    return page.encode()


def is_report(path: Path) -> bool:
    """Return whether the file at `path` is a page from `render_page`."""
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def _inline_imports(module: Path, included: set[Path]) -> str:
    """Return `module` with each import replaced by its source, since a file: page cannot import.

    The modules then share one scope, so their top-level names must differ.
    """
    if (module := module.resolve()) in included:
        return ""
    included.add(module)
    source = module.read_text("utf-8")
    return _IMPORT.sub(lambda match: _inline_imports(module.parent / match[1], included), source)


def _compute_csp_hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
