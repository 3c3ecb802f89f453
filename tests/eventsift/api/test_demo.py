import eventsift
from eventsift.extraction.backbones import loading
from tests.eventsift.api.test_codebook import compute_random_features


def test_demo_runs_every_job_and_writes_report(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "create_int8_vgg", lambda *_: compute_random_features)
    demo = eventsift.demo(out=tmp_path / "demo", progress=False)
    assert len(demo.training.events) == len(demo.evaluation.events) == 3
    assert "rolling_waves" in demo.report.read_text()
