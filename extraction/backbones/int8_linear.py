"""A linear layer in int8 for x86 CPUs, with or without VNNI."""

import torch
from torch import Tensor, nn

from .transformer import Linear
from .vgg16.onednn import INT8_MAX

# The scale of an input channel is at least that for this fraction of the median maximum.
MIN_RELATIVE_MAXIMUM = 0.1
MIN_MAGNITUDE = 1e-12


class Int8Linear(nn.Module):
    """Approximates `layer`, whose input channels have typical `means` and largest `maxima`.

    Each token is quantized by its own range, so nothing is clipped or depends on the batch.
    """

    def __init__(self, layer: Linear, means: Tensor, maxima: Tensor) -> None:
        super().__init__()
        # SmoothQuant (Xiao et al., 2023): inputs and weights share each channel's magnitude.
        weight_norms = layer.weight.square().sum(dim=0).sqrt_().clamp_(min=MIN_MAGNITUDE)
        maxima = maxima.clamp(min=MIN_RELATIVE_MAXIMUM * maxima.median() + MIN_MAGNITUDE)
        self._input_factors = (weight_norms / maxima).sqrt_()
        weight, self._weight_scales = _quantize_rows(layer.weight / self._input_factors)
        probes = torch.stack([means * self._input_factors, torch.ones_like(means)])
        mean_outputs, self._weight_sums = (probes @ weight.T) * self._weight_scales
        # The bias absorbs the rounding error of the weights at the mean input.
        self._bias = layer(means) - mean_outputs
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self._packed_weight = torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), None)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = (inputs * self._input_factors).flatten(0, -2)
        # One kernel gives each row as uint8, followed by its step and its minimum as float32.
        packed = torch.ops.quantized.embedding_bag_byte_prepack(rows)
        codes, ranges = (part.contiguous() for part in packed.tensor_split([rows.shape[1]], dim=1))
        steps, minima = ranges.view(torch.float32).split(1, dim=1)
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(codes, 1.0, 0),
            *(self._packed_weight, self._weight_scales, self._zero_points, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        torch.addcmul(self._bias, outputs, steps, out=outputs).addcmul_(minima, self._weight_sums)
        return torch.unflatten(outputs, 0, inputs.shape[:-1])


def _quantize_rows(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Overwrite `weight` with integers in the range of int8. Return it and each row's scale.

    Without VNNI, two adjacent products are added in int16. That is exact if their two weights add
    up to at most 128, which costs less precision than weights of 7 bits.
    """
    pair_sums = weight[:, 0::2] + weight[:, 1::2]
    bounds = [bound for part in (weight, pair_sums) for bound in (part.amax(1), -part.amin(1))]
    scales = torch.stack(bounds).amax(dim=0).clamp_(min=MIN_MAGNITUDE) / INT8_MAX
    return weight.mul_(1 / scales[:, None]).round_(), scales
