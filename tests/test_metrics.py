import re

from playmesh.arena.metrics import ArenaMetrics
from playmesh.inference.metrics import InferenceMetrics
from playmesh.launch.service_metrics import published
from playmesh.selfplay.metrics import SelfplayMetrics
from playmesh.stats.results import Trial
from playmesh.store import metric_files
from playmesh.store.metric_files import SnapshotReader
from playmesh.telemetry.snapshots import SILENT_SECONDS, add_up
from support.meshes import ROOT


def replica(games, rate):
    metrics = SelfplayMetrics()
    metrics.games.inc(games)
    metrics.rate.set(rate)
    return metrics


def test_the_dead_keep_their_counters_and_lose_their_gauges():
    killed = replica(100, 10).snapshot()
    killed["time"] -= SILENT_SECONDS
    totals = add_up(
        [replica(1, 20).snapshot(), replica(2, 40).snapshot(), replica(10, 80).snapshot(closed=True), killed]
    )
    assert totals.get("playmesh_selfplay_games_total") == 113
    assert totals.get("playmesh_selfplay_games_per_minute") == 60
    assert totals.get("playmesh_processes", service="selfplay") == 2


def test_histograms_add_up_and_versions_do_not():
    services = [InferenceMetrics(), InferenceMetrics()]
    for metrics, batch, version in zip(services, (3, 200), (5, 6), strict=True):
        metrics.batch_size.observe(batch)
        metrics.version.set(version)
    totals = add_up(metrics.snapshot() for metrics in services)
    buckets = totals.by_label("playmesh_inference_batch_size_bucket", "le")
    assert (buckets["2.0"], buckets["4.0"], buckets["256.0"], buckets["+Inf"]) == (0, 1, 2, 2)
    assert totals.get("playmesh_model_version") == 6


def test_a_restarted_arena_does_not_double_the_rating():
    arenas = [ArenaMetrics(), ArenaMetrics()]
    for metrics in arenas:
        metrics.show(Trial(version=1, time=0, rating=100, rating_ci95=5, matches={}), 1)
    assert add_up(metrics.snapshot() for metrics in arenas).get("playmesh_arena_rating") == 100


def test_a_damaged_snapshot_does_not_make_a_counter_fall(tmp_path):
    reader = SnapshotReader(tmp_path)
    with published(replica(5, 0), tmp_path):
        pass
    assert reader.totals().get("playmesh_selfplay_games_total") == 5
    for path in [*tmp_path.iterdir(), tmp_path / "other.json"]:
        path.write_text('{"half')
    assert reader.totals().get("playmesh_selfplay_games_total") == 5


def test_folding_ended_processes_into_one_file_changes_no_total(tmp_path, monkeypatch):
    monkeypatch.setattr(metric_files, "FOLD_AT", 4)
    reader = SnapshotReader(tmp_path)
    with published(replica(1000, 7), tmp_path):
        for count in range(1, 13):
            with published(replica(1, 0), tmp_path):
                pass
            if count % 5 == 0:  # a reader may miss several folds
                assert reader.totals().get("playmesh_selfplay_games_total") == 1000 + count
            metric_files.fold(tmp_path)
        assert reader.totals().get("playmesh_selfplay_games_per_minute") == 7
    assert len(list(tmp_path.iterdir())) <= 4
    assert SnapshotReader(tmp_path).totals().get("playmesh_selfplay_games_total") == 1012


def test_cores_count_once_for_each_node():
    here, there = ([replica(0, 0).snapshot() | {"node": node} for _ in range(3)] for node in "ab")
    assert add_up(here + there).get("playmesh_cores") == 2 * add_up(here[:1]).get("playmesh_cores") > 0


def test_the_manual_lists_every_metric_and_no_other(finished_run):
    families = [
        f
        for snapshot in SnapshotReader(finished_run / "metrics").read().values()
        for f in snapshot["families"]
    ]
    published = {family["name"] + "_total" * (family["type"] == "counter") for family in families}
    assert set(re.findall(r"`(playmesh_\w+)", (ROOT / "docs" / "metrics.md").read_text())) == published
