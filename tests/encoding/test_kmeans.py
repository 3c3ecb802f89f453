import subprocess
import sys

import numpy as np
import psutil
import pytest

from eventsift.encoding.errors import CodebookError
from eventsift.encoding.kmeans import compute_centroids
from tests.support.commands import wait_until

# It has no main guard. The second call takes minutes.
SCRIPT = f"""
import sys
import numpy as np
from {compute_centroids.__module__} import compute_centroids
centroids = compute_centroids(np.ones((50, 2), np.float32), cluster_count=1, seed=0)
print(centroids.tolist(), "faiss" in sys.modules, flush=True)
points = np.random.default_rng(0).random((1_000_000, 8), np.float32)
compute_centroids(points, cluster_count=20_000, seed=0)
"""


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_compute_centroids_uses_all_points():
    rng = np.random.default_rng(0)
    groups = rng.normal(size=(2, 5000, 4)).astype(np.float32) + np.float32([-9, 9])[:, None, None]
    centroids = compute_centroids(np.asfortranarray(groups.reshape(-1, 4)), cluster_count=2, seed=0)
    np.testing.assert_allclose(centroids[centroids[:, 0].argsort()], groups.mean(axis=1), atol=1e-3)


def test_compute_centroids_reports_import_error(tmp_path, monkeypatch):
    (tmp_path / "faiss.py").write_text("raise ImportError('unsupported processor')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CodebookError, match="unsupported processor"):
        compute_centroids(np.ones((100, 8), np.float32), cluster_count=2, seed=0)


def test_compute_centroids_in_unguarded_script_leaves_no_process(tmp_path, monkeypatch, request):
    (tmp_path / "script.py").write_text(SCRIPT)
    working_directory = tmp_path / "data"
    working_directory.mkdir()
    for module in ("faiss", "loky", "signal"):
        (working_directory / f"{module}.py").write_text("open('imported', 'w')")
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    command = [sys.executable, tmp_path / "script.py"]
    with psutil.Popen(command, cwd=working_directory, stdout=subprocess.PIPE, text=True) as parent:
        children = []
        try:
            assert parent.stdout.readline() == "[[1.0, 1.0]] False\n"
            wait_until(lambda: any(child.cpu_times().user > 1.5 for child in parent.children()))
            children = parent.children(recursive=True)
            parent.kill()
            wait_until(lambda: all(map(has_exited, children)))
        finally:
            for process in (parent, *children):
                if not has_exited(process):
                    process.kill()
    assert not (working_directory / "imported").exists()
