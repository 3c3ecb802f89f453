"""The section on descriptions. An event's description is its name."""

from collections.abc import Sequence

from eventsift.encoding.codebook import EMBEDDING_VIEW
from eventsift.encoding.store.reader import read_recipe
from eventsift.extraction.backbones.registry import TEXT_BACKBONES
from tools.benchmark_accuracy.detection import format_prevalences, format_rates
from tools.benchmark_accuracy.ranking import compare_methods
from tools.benchmark_accuracy.tables import Cells, format_columns
from tools.common.benchmark import Benchmark
from tools.common.methods import Method, TaskResult

DESCRIBED = Method(description="correct")


def measure_descriptions(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate detection from a description alone, and what one adds to labels."""
    if not has_text_encoder(benchmarks[0]):
        return f"{benchmarks[0].backbone} has no text encoder."
    methods = {
        "labels alone": Method(),
        "with the event's name": DESCRIBED,
        "with a wrong description": Method(description="wrong"),
    }
    return f"{format_columns(benchmarks, _measure_alone)}\n\n{compare_methods(benchmarks, methods)}"


def has_text_encoder(benchmark: Benchmark) -> bool:
    """Return whether the backbone of `benchmark` can embed a description."""
    return read_recipe(benchmark.store_path).backbone in TEXT_BACKBONES


def _measure_alone(benchmark: Benchmark) -> Cells:
    embeddings, texts = benchmark.features.views[EMBEDDING_VIEW], benchmark.text_embeddings
    cosines = [TaskResult(task, embeddings @ texts[task.event]) for task in benchmark.get_tasks(0)]
    absent = benchmark.get_results(Method(description="correct", unlabeled=0), 0)
    return {
        "`search`: mAP": f"{benchmark.compute_ap(cosines).mean():.1f}",
        **format_rates(benchmark, benchmark.get_results(DESCRIBED, 0), "`train`: "),
        **format_rates(benchmark, absent, "event absent: "),
        **format_prevalences(benchmark, DESCRIBED, 0),
    }
