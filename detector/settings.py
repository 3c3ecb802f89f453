"""User-facing training options. Standard library only, for a fast command-line start."""

import math
from dataclasses import dataclass
from typing import Literal, SupportsFloat, SupportsIndex, get_args

from .errors import TrainingError

Rule = Literal["centred", "paper"]
RULES: tuple[Rule, ...] = get_args(Rule)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Hyperparameters of the robust dictionary and of its decision function.

    rule: "centred" reconstructs deviations from the class means; "paper" solves a lasso on one
        dictionary per class.
    gamma: weight of the row-sparsity penalty. None is 0.1, but the paper's rule then
        cross-validates it, given enough positives.
    p: exponent of the row-sparsity penalty, in (0, 2]. Smaller values keep fewer atoms.
    q: exponent of the loss, in (0, 2]. Smaller values downweight outliers; 2 is least squares.
    labelled_share: minimum fraction of the loss weight on labeled samples, in (0, 1]. At 1,
        unlabeled and concept samples are excluded.
    prevalence: expected fraction of positives among the scored videos, in (0, 1). It shifts the
        scores monotonically. None estimates it from the unlabeled set, or without one uses 5%.
    atoms: maximum number of atoms in an event's dictionary.
    """

    rule: Rule = "centred"
    gamma: float | None = None
    p: float = 0.8
    q: float = 1.2
    labelled_share: float = 0.2
    prevalence: float | None = None
    atoms: int = 192

    def __post_init__(self) -> None:
        # NumPy scalars would change the arithmetic's precision, and are not JSON-serializable.
        for name in ("gamma", "p", "q", "labelled_share", "prevalence", "atoms"):
            value = getattr(self, name)
            if value is None and name in ("gamma", "prevalence"):
                continue
            protocol, convert = (SupportsIndex, int) if name == "atoms" else (SupportsFloat, float)
            if not isinstance(value, protocol) or isinstance(value, str):
                raise TrainingError(f"{name} is {value!r}, but must be of type {convert.__name__}")
            object.__setattr__(self, name, convert(getattr(self, name)))
        if self.rule not in RULES:
            raise TrainingError(f"rule is {self.rule!r}, but must be one of {', '.join(RULES)}")
        if self.gamma is not None and not 0 < self.gamma < math.inf:
            raise TrainingError(f"gamma is {self.gamma}, but must be a finite number above 0")
        for name, maximum in (("p", 2), ("q", 2), ("labelled_share", 1)):
            if not 0 < (value := getattr(self, name)) <= maximum:
                raise TrainingError(f"{name} is {value}, but must be above 0 and at most {maximum}")
        if self.prevalence is not None and not 0 < self.prevalence < 1:
            raise TrainingError(f"prevalence is {self.prevalence}, but must be between 0 and 1")
        if self.atoms < 2:
            raise TrainingError(f"atoms is {self.atoms}, but must be at least 2")


DEFAULT_SETTINGS = Settings()
