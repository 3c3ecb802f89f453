"""The arguments and options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Context, Option
from typer.core import TyperCommand

from eventsift.extraction.backbones.registry import Precision
from eventsift.pipeline.options import Engine

EXPERT_GROUP = "Expert options"


class GroupedCommand(TyperCommand):
    """A command whose plain-text help lists the expert options in a section of their own."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {"Arguments": [], "Options": [], EXPERT_GROUP: []}
        for parameter in self.get_params(ctx):
            default_title = "Arguments" if parameter.param_type_name == "argument" else "Options"
            title = getattr(parameter, "rich_help_panel", None) or default_title
            sections[title] += filter(None, [parameter.get_help_record(ctx)])
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def get_api_arguments(context: Context) -> dict[str, Any]:
    """Return the parameters in `context` that the public function of the same name takes."""
    return {k: value for k, value in context.params.items() if k not in ("strict", "as_json")}


def define_option(metavar: str, text: str) -> Any:
    """Return an option whose value is shown as `metavar`, with the help `text`."""
    return Option(metavar=metavar, help=text, show_default=True)


def define_expert_option(metavar: str | None, text: str) -> Any:
    """Return an option like `define_option`, which the help lists among the expert options."""
    return Option(metavar=metavar, help=text, show_default=True, rich_help_panel=EXPERT_GROUP)


def define_flag(name: str, text: str) -> Any:
    """Return the Boolean option `name`, with the help `text`."""
    return Option(name, help=text, show_default=False)


Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE",
        help="Videos, directories, lists of paths, stores, feature matrices or ClipMD files.",
    ),
]
StoreArgument = Annotated[str, Argument(metavar="STORE", help="A feature store.")]
CacheStore = Annotated[
    str | None,
    define_expert_option("STORE", "Where raw videos' vectors are kept.  [default: OUT.store]"),
]
Backbone = Annotated[
    str | None,
    define_option(
        "NAME", "vgg16, xclip, siglip, dinov2 or a timm model.  [default: the store's, or vgg16]"
    ),
]
Motion = Annotated[
    bool | None,
    Option(help="Use the motion view, from optical flow.  [default: the store's, or --motion]"),
]
Fps = Annotated[
    float | None,
    define_option("RATE", "Frames per second.  [default: the store's or model's, or 1]"),
]
MaxFrames = Annotated[
    int | None,
    define_expert_option(
        "N",
        "Maximum frames per video, evenly spaced; 0 for no cap.  "
        "[default: the store's or model's, or no cap]",
    ),
]
Codebook = Annotated[
    str | None,
    define_expert_option(
        "fit|FILE|STORE|MODEL",
        "Fit a codebook to these videos first, or take another's.  "
        "[default: the store's, or the bundled one]",
    ),
]
Weights = Annotated[
    str | None,
    define_expert_option("FILE", "The network's weights.  [default: from the Hugging Face hub]"),
]
Device = Annotated[str, define_option("NAME", "auto, cpu, cuda, cuda:N or mps.")]
PrecisionOption = Annotated[
    Precision, define_expert_option(None, "auto is the fastest that is accurate on this machine.")
]
Workers = Annotated[
    int | None,
    define_option("N", "Decoder processes and compute threads.  [default: one for each core]"),
]
EngineOption = Annotated[
    Engine, define_expert_option(None, "ray distributes raw videos over a Ray cluster.")
]
RayAddress = Annotated[
    str | None,
    define_expert_option("HOST:PORT", "The Ray cluster to join.  [default: start a local one]"),
]
Strict = Annotated[bool, define_flag("--strict", "Exit with 1 if any video could not be read.")]
Json = Annotated[bool, define_flag("--json", "Print the whole result as JSON.")]
Progress = Annotated[bool, Option(help="Show progress on standard error.")]
