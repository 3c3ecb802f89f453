"""Feature maps → a video's vectors, in three steps on any device: accumulate, add, finalize.

VLAD ignores the position and the magnitude of descriptors. The covariance and peaks views favor
strong activations near the horizontal center, and pool them in horizontal bands.
"""

import math
from collections.abc import Iterable
from functools import cache, lru_cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import normalize

from .codebook import EMBEDDING_VIEW, Codebook

# A flat float32 vector of sums over frames. `a + b` gives the statistics of the frames of both.
type EncoderStatistics = torch.Tensor

# These resolve eigenvalues down to the rounding error of float32.
SQRT_ITERATION_COUNT = 18


class _DeviceCodebook:
    def __init__(self, codebook: Codebook, device: torch.device) -> None:
        self.mean = torch.tensor(codebook.mean, device=device)
        self.projection = torch.tensor(codebook.projection, device=device)
        self.centroids = torch.tensor(codebook.centroids, device=device)
        self.half_squared_norms = self.centroids.square().sum(dim=1) / 2
        self.root_mean = torch.tensor(codebook.root_mean, device=device)
        self.root_axes = torch.tensor(codebook.root_axes, device=device)


class Encoder:
    """Encodes with `codebook` on the device of each input. It is thread-safe."""

    def __init__(self, codebook: Codebook) -> None:
        self._config = codebook.config
        self._embedding_size, self._view_names = codebook.embedding_size, list(codebook.view_sizes)
        self._has_descriptors = codebook.descriptor_size > 0
        self._get_device_codebook = cache(partial(_DeviceCodebook, codebook))
        config, axis_count = codebook.config, codebook.root_axes.shape[1]
        # The layout of statistics, which a store's checkpoints keep.
        self._shapes = {
            "descriptor_sums": codebook.centroids.shape,
            "descriptor_counts": (len(codebook.centroids), 1),
            "second_moments": (len(config.covariance_band_centers), axis_count, axis_count),
            "peak_power_sums": (len(config.peak_band_centers) * codebook.descriptor_size,),
            "embedding_sum": (codebook.embedding_size,),
        }

    def accumulate_frames(
        self, feature_maps: torch.Tensor, embeddings: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Return a matrix with the statistics of each frame of a batch in a row.

        `feature_maps` has shape (frame_count, height, width, descriptor_size). `embeddings` has
        shape (frame_count, embedding_size), and is None if the codebook has no embedding view.
        """
        feature_maps = feature_maps.float()
        if embeddings is None:
            embeddings = feature_maps.new_empty(len(feature_maps), 0)
        if embeddings.shape != (expected := (len(feature_maps), self._embedding_size)):
            raise ValueError(f"embeddings must have shape {expected}, got {embeddings.shape}.")
        if not self._has_descriptors:
            return normalize(embeddings.float(), dim=1)
        codebook, config = self._get_device_codebook(feature_maps.device), self._config

        descriptors = normalize(feature_maps.flatten(1, 2), dim=2)
        whitened = (descriptors - codebook.mean) @ codebook.projection
        similarities = whitened @ codebook.centroids.T - codebook.half_squared_norms
        nearest = similarities.topk(config.neighbor_count, dim=2, sorted=False).indices
        assignments = torch.zeros_like(similarities).scatter_(2, nearest, 1.0)

        grid = (config.horizontal_std, feature_maps.shape[1:3], feature_maps.device)
        weights = _get_band_weights(
            config.covariance_band_centers, config.covariance_band_std, *grid
        )
        roots = (_compute_signed_sqrt(feature_maps) - codebook.root_mean) @ codebook.root_axes
        second_moments = (weights * roots[:, None]).flatten(2, 3).mT @ roots.flatten(1, 2)[:, None]

        weights = _get_band_weights(config.peak_band_centers, config.peak_band_std, *grid)
        peaks = (weights * feature_maps[:, None]).amax(dim=(2, 3)).clamp(min=config.min_peak)
        sums = {
            "descriptor_sums": assignments.mT @ whitened,
            "descriptor_counts": assignments.sum(dim=1),
            "second_moments": second_moments,
            "peak_power_sums": peaks.pow(config.peak_exponent),
            "embedding_sum": normalize(embeddings.float(), dim=1),
        }
        return torch.cat([sums[name].flatten(1) for name in self._shapes], dim=1)

    def accumulate(
        self, feature_maps: torch.Tensor, embeddings: torch.Tensor | None = None
    ) -> EncoderStatistics:
        """Return the sum of the rows of `accumulate_frames(feature_maps, embeddings)`."""
        return self.accumulate_frames(feature_maps, embeddings).sum(dim=0)

    def finalize_rows(self, statistics: torch.Tensor, vlad_count: int) -> dict[str, torch.Tensor]:
        """Return a float16 unit vector for each row of `statistics`, by view name, on its device.

        Only the first `vlad_count` rows have a VLAD vector: the others are segments.
        """
        if not self._has_descriptors:
            return {EMBEDDING_VIEW: normalize(statistics, dim=1).half()}
        columns = torch.split(statistics, list(map(math.prod, self._shapes.values())), dim=1)
        sums = {
            name: part.view(len(part), *shape)
            for (name, shape), part in zip(self._shapes.items(), columns, strict=True)
        }
        centroids = self._get_device_codebook(statistics.device).centroids
        counts = sums["descriptor_counts"][:vlad_count]
        residuals = sums["descriptor_sums"][:vlad_count] - counts * centroids
        views = {
            "vlad": normalize(_compute_signed_sqrt(residuals), dim=2),
            "covariance": _pack_upper_triangles(_compute_matrix_sqrt(sums["second_moments"])),
            "peaks": sums["peak_power_sums"].pow(1 / self._config.peak_exponent).sqrt(),
            EMBEDDING_VIEW: sums["embedding_sum"],
        }
        return {name: normalize(views[name].flatten(1), dim=1).half() for name in self._view_names}

    def finalize(
        self, statistics: EncoderStatistics, *, include_vlad: bool = True
    ) -> dict[str, NDArray[np.float16]]:
        """Return the unit vectors for `statistics` by view name, in the order of `view_sizes`.

        Without `include_vlad`, these are the views of a segment.
        """
        views = self.finalize_rows(statistics[None], int(include_vlad))
        return {name: rows[0].cpu().numpy() for name, rows in views.items() if len(rows)}

    def encode(
        self, batches: Iterable[tuple[torch.Tensor, torch.Tensor | None]]
    ) -> dict[str, NDArray[np.float16]]:
        """Return a video's vectors from its `batches`, each the arguments of `accumulate`."""
        statistics = (self.accumulate(*batch) for batch in batches)
        return self.finalize(sum(statistics, start=next(statistics)))


def _compute_signed_sqrt(values: torch.Tensor) -> torch.Tensor:
    return values.sign() * values.abs().sqrt()


@lru_cache(maxsize=256)
def _get_band_weights(
    centers: tuple[float, ...],
    vertical_std: float,
    horizontal_std: float,
    grid_shape: torch.Size,
    device: torch.device,
) -> torch.Tensor:
    """Return each cell's weight in each band, with shape (band_count, height, width, 1)."""
    height, width = grid_shape
    y = ((torch.arange(height) + 0.5) / height - torch.tensor(centers)[:, None]) / vertical_std
    x = ((torch.arange(width) + 0.5) / width - 0.5) / horizontal_std
    weights = torch.exp(-(y[:, :, None].square() + x.square()) / 2)
    return weights[..., None].to(device)


def _compute_matrix_sqrt(matrices: torch.Tensor) -> torch.Tensor:
    """Return the square roots of `matrices`, which keep frequent patterns from dominating.

    The Newton–Schulz iteration needs only batched products, and never waits for the device.
    """
    norms = torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-30)
    roots = ((matrices + matrices.mT) / (2 * norms)).flatten(0, -3)
    inverses = identity = torch.eye(roots.shape[1], device=roots.device).expand_as(roots)
    traces = torch.einsum("nii->n", roots)
    is_converging = traces > 0
    for _ in range(SQRT_ITERATION_COUNT):
        step = torch.baddbmm(identity, inverses, roots, beta=1.5, alpha=-0.5)
        candidates, inverses = roots @ step, step @ inverses
        # The trace grows until an eigenvalue that rounding made negative starts to diverge.
        previous_traces, traces = traces, torch.einsum("nii->n", candidates)
        is_converging &= traces > previous_traces
        roots = torch.where(is_converging[:, None, None], candidates, roots)
    return torch.mul(roots.view(matrices.shape), norms.sqrt())


def _pack_upper_triangles(matrices: torch.Tensor) -> torch.Tensor:
    """Return the upper triangles of symmetric `matrices`, scaled to preserve inner products."""
    size = matrices.shape[-1]
    rows, columns = torch.triu_indices(size, size, device=matrices.device)
    return matrices[..., rows, columns] * torch.where(rows == columns, 1, 2**0.5)
