"""One method applied to one task. No method sees a file name, or trains on a test clip."""

from dataclasses import dataclass

import numpy as np

from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.gram import compute_gram_matrix
from eventsift.detector.labels import NEGATIVE, POSITIVE, UNLABELED
from eventsift.detector.settings import DEFAULT_SETTINGS, Settings
from eventsift.detector.solver import learn_dictionary
from eventsift.detector.training_set import TrainingSet
from eventsift.detector.weighting import compute_loss_weights
from tools.common.corpus import Task
from tools.common.methods import Method, run_task
from tools.comparison.estimator import FIRST_CONCEPT, KernelClassifier
from tools.comparison.kernels import sum_kernels
from tools.comparison.tuning import compute_folds, fit_tuned
from tools.reproduce.inputs import Inputs
from tools.reproduce.kernel_cache import BLOCK_ROWS


@dataclass(frozen=True)
class BaselineSolver:
    """Returns the AP of one of the paper's comparison methods."""

    method: KernelClassifier
    vlad_only: bool = False

    def __call__(self, inputs: Inputs, task: Task) -> list[float]:
        concepts = inputs.concepts[task] if self.method.uses_concepts else []
        rows = np.concatenate([task.labeled_rows, *concepts])
        codes = [POSITIVE, NEGATIVE, *range(FIRST_CONCEPT, FIRST_CONCEPT + len(concepts))]
        y = np.repeat(codes, [len(group) for group in (task.positives, task.negatives, *concepts)])
        folds = compute_folds(sum_kernels(inputs.clip_kernels.get_block(rows, rows)[..., :-1]), y)
        fitted = fit_tuned(self.method, self._get_kernels(inputs, rows, rows), y, folds)
        test_rows = inputs.get_test_rows(task)
        scores = [
            fitted.decision_function(self._get_kernels(inputs, block, rows))
            for block in np.array_split(test_rows, len(test_rows) // BLOCK_ROWS + 1)
        ]
        return [inputs.compute_ap(task, np.concatenate(scores))]

    def _get_kernels(self, inputs: Inputs, rows: IntArray, columns: IntArray) -> FloatArray:
        views, vlad = np.split(inputs.clip_kernels.get_block(rows, columns), [-1], axis=-1)
        if self.method.uses_segments:
            return np.dstack([views, inputs.segment_kernels.get_block(rows, columns)])
        return vlad if self.vlad_only else views


@dataclass(frozen=True)
class DetectorSolver:
    """Returns the AP of eventsift's detector, with a seeded fraction of the unlabeled set."""

    settings: Settings = DEFAULT_SETTINGS
    vlad_only: bool = False
    unlabeled_fraction: float = 1.0
    seed: int = 0

    def __call__(self, inputs: Inputs, task: Task) -> list[float]:
        corpus, features = inputs.experiment.corpus, inputs.features
        unlabeled = corpus.make_rng(task, self.seed).permutation(corpus.get_unlabeled_set(task))
        dropped = unlabeled[round(self.unlabeled_fraction * len(unlabeled)) :]
        other_concepts = np.setdiff1d(corpus.get_split("concepts"), inputs.get_concept_rows(task))
        corpus = corpus.exclude_rows(np.append(dropped, other_concepts))
        if self.vlad_only:
            features = features.select_views(["vlad"])
        result = run_task(Method(use_concepts=True, settings=self.settings), task, corpus, features)
        return [inputs.compute_ap(task, result.scores[inputs.get_test_rows(task)])]


@dataclass(frozen=True)
class ConvergenceSolver:
    """Returns the paper's objective initially and after each iteration, without early stopping."""

    max_iter: int = 30
    seed: int = 0

    def __call__(self, inputs: Inputs, task: Task) -> list[float]:
        corpus, max_count = inputs.experiment.corpus, DEFAULT_CONFIG.selection.max_random_count
        unlabeled = corpus.make_rng(task, self.seed).permutation(corpus.get_unlabeled_set(task))
        positives, negatives = np.array(task.positives), np.array(task.negatives[:max_count])
        groups = [positives, negatives, unlabeled[:max_count], inputs.get_concept_rows(task)]
        rows = np.concatenate(groups)
        group_ids = np.repeat(range(len(groups)), [len(group) for group in groups])
        labels = np.array([POSITIVE, NEGATIVE, UNLABELED, UNLABELED])[group_ids]
        gram = compute_gram_matrix(inputs.features.normalize(rows, center=False)[rows])
        samples = TrainingSet.from_gram(gram.astype(np.float64), labels)
        atom_count = len(positives) + len(negatives) + DEFAULT_CONFIG.dictionary.max_unlabeled_atoms
        return learn_dictionary(
            samples.gram,
            group_ids,
            np.arange(min(len(rows), Settings.atoms, atom_count)),
            gamma=DEFAULT_CONFIG.validation.default_gamma,
            weights=compute_loss_weights(
                samples, Settings.labelled_share, DEFAULT_CONFIG.weighting
            ),
            max_iter=self.max_iter,
            tolerance=0,
        ).objectives
