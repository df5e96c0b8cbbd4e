"""A short soak. `python -m tests.soak` runs a long one."""

from tests.soak.run import Soak


def test_a_few_faults_of_every_kind_leave_no_anomaly(tmp_path):
    report = Soak(seed=3, data_dir=tmp_path / "cluster").run(faults=20)
    assert report.anomalies == []
    assert len(report.faults) == 8
    for figure in ("records removed by retention", "records removed by compaction", "transactions aborted"):
        assert report.figures[figure] > 0
