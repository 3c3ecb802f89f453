from tests.tools.test_benchmark_accuracy import patch_features
from tools.benchmark_backbones.__main__ import main


def test_main_prints_marking_section(corpus, monkeypatch, capsys):
    patch_features(corpus, monkeypatch)
    main([str(corpus.directory), "marking", "--work", str(corpus.directory), "--jobs", "1"])
    assert "| 100.0 | 100.0 | +0.0 (+0.0 to +0.0) |" in capsys.readouterr().out
