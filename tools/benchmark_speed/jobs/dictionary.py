"""Dictionary learning, from the same vectors and the same initial atoms.

The baselines minimize the standard ℓ1 objective. Generating the vectors, in each one's preferred
dtype and layout, is not timed.
"""

import time

import numpy as np

from tools.benchmark_speed.vectors import make_unit_vectors

GAMMA = 0.1
# Below the cosines between vectors. Above them every code is zero, and nothing is learned.
BASELINE_PENALTY = 0.01
# Large batches favor the baselines: the dictionary update is their most expensive step.
BASELINE_BATCH_SIZE = 500


def time_eventsift(video_count: int, size: int, atom_count: int, max_iter: int) -> dict[str, float]:
    from eventsift.detector.gram import combine_rows, compute_gram_matrix
    from eventsift.detector.solver import learn_dictionary

    vectors, rows = make_unit_vectors(video_count, size, np.float16), np.arange(video_count)
    start_time = time.perf_counter()
    dictionary = learn_dictionary(
        compute_gram_matrix(vectors),
        rows % 4,
        rows[:atom_count],
        gamma=GAMMA,
        max_iter=max_iter,
        tolerance=0,
    )
    combine_rows(vectors, rows, dictionary.dual_coefficients)
    return {"work_seconds": time.perf_counter() - start_time}


def time_spams(
    video_count: int, size: int, atom_count: int, max_iter: int, core_count: int
) -> dict[str, float]:
    from spams import trainDL

    columns, batch_size = (
        make_unit_vectors(video_count, size, np.float32).T,
        min(BASELINE_BATCH_SIZE, video_count),
    )
    start_time = time.perf_counter()
    trainDL(
        columns,
        D=columns[:, :atom_count].copy(order="F"),
        lambda1=BASELINE_PENALTY,
        batchsize=batch_size,
        iter=max_iter * video_count // batch_size,
        numThreads=core_count,
        verbose=False,
    )
    return {"work_seconds": time.perf_counter() - start_time}


def time_scikit_learn(
    video_count: int, size: int, atom_count: int, max_iter: int
) -> dict[str, float]:
    from sklearn.decomposition import MiniBatchDictionaryLearning

    vectors = make_unit_vectors(video_count, size, np.float32)
    start_time = time.perf_counter()
    MiniBatchDictionaryLearning(
        atom_count,
        alpha=BASELINE_PENALTY,
        max_iter=max_iter,
        batch_size=BASELINE_BATCH_SIZE,
        dict_init=vectors[:atom_count].copy(),
        fit_algorithm="cd",
        shuffle=False,
        tol=0,
        max_no_improvement=None,
    ).fit(vectors)
    return {"work_seconds": time.perf_counter() - start_time}
