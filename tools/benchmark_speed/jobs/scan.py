"""A scan of a store's vectors, with no processing."""

import time

import lance


def scan_store(store: str, columns: list[str], batch_size: int) -> dict[str, float]:
    start_time = time.perf_counter()
    row_count = sum(map(len, lance.dataset(store).to_batches(columns, batch_size=batch_size)))
    return {"work_seconds": time.perf_counter() - start_time, "row_count": row_count}
