import torch

from tests.support.clips import write_clip
from tools import benchmark_gpu
from tools.benchmark_speed.jobs import data_loader


def test_main_prints_rate_of_each_stage(capsys):
    benchmark_gpu.main(["--frames=4", "--workers=1", "--rounds=1", "--lengths=2", "--size=32"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[3:]]
    assert [name.split()[0] for name, _ in rows] == ["backbone", "torchvision", "decoded"]
    assert all(float(rate.replace(",", "")) > 0 for _, rate in rows)


def test_data_loader_task_passes_every_frame_to_network(tmp_path, monkeypatch):
    monkeypatch.setattr(data_loader, "BATCH_SIZE", 4)
    paths, batches = 2 * [write_clip(tmp_path / "a.mp4", seconds=3)], []
    assert data_loader.create_task(batches.append, torch.device("cpu"), paths, 0)() == 6
    assert [len(batch) for batch in batches] == [4, 2]
