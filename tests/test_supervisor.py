"""What `playmesh up` does about services that die or hang."""

import shutil
import signal
import socket
import time

import pytest

from playmesh.config.sources import Options
from playmesh.errors import PlaymeshError
from playmesh.hardware.machine import WORKER
from playmesh.launch import processes, supervisor
from playmesh.launch.processes import Launch, Services
from playmesh.launch.supervisor import Deaths, Supervisor
from playmesh.store import run_config
from playmesh.store.chunks import Chunk
from playmesh.store.metric_files import SnapshotReader
from playmesh.store.run import Pace, RunDirectory
from support import meshes
from support.meshes import eventually, started

pytestmark = pytest.mark.slow


def test_the_wait_doubles_until_a_service_has_worked_for_a_while():
    deaths = Deaths()
    assert [deaths.add(worked, False) for worked in (0, 0, 60, 0, 600, 0)] == [0.25, 0.5, 1, 2, 0.25, 0.5]


@pytest.mark.parametrize(
    ("worked", "from_outside", "count"), [(60, False, 5), (1, True, 10), (300, True, 50)]
)
def test_a_service_that_keeps_dying_is_given_up(worked, from_outside, count):
    deaths = Deaths()
    for _ in range(count - 1):
        deaths.add(worked, from_outside)
    with pytest.raises(PlaymeshError, match=f"^{count} times in a row"):
        deaths.add(worked, from_outside)


def test_a_death_every_hour_is_borne_for_ever():
    deaths = Deaths()
    assert {deaths.add(3600, False) for _ in range(500)} == {0.25}


def test_only_a_worker_waits_for_a_trainer_that_is_away(tmp_path, monkeypatch):
    run = RunDirectory(tmp_path)
    assert not run.read_pace().hold
    monkeypatch.setenv(WORKER, "1")
    assert run.read_pace().hold
    run.write_pace(Pace(5, False))
    assert run.read_pace() == (5, False, 0)


@pytest.mark.parametrize("is_late", [False, True])
def test_the_run_stops_with_the_services_own_error(tmp_path, monkeypatch, is_late):
    monkeypatch.setattr(supervisor, "OWN_DEATHS", 2)
    run_config.join(Options(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = Options(tmp_path, assignments=[f"inference.address=127.0.0.1:{taken.getsockname()[1]}"])
        with Services([] if is_late else ["inference"], Launch(options)) as services:
            watching = Supervisor(services, 30)
            if is_late:
                watching.start("inference")
            with pytest.raises(PlaymeshError, match=r"inference service has died 2 times in.*already in use"):
                eventually(watching.poll)


def test_a_service_that_is_killed_before_it_has_saved_fails_the_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "SAVE_SECONDS", 0)
    with (
        pytest.raises(PlaymeshError, match="the selfplay service was killed before it had saved"),
        Services(["selfplay"], Launch(Options(tmp_path))) as services,
    ):
        monkeypatch.setattr(services.children[0], "ask_to_stop", lambda: None)


class Stuck:
    """In place of a child, with the CPU time that the test gives it."""

    name, process, stopped = "trainer", None, False

    def __init__(self, beats):
        self._beats = beats

    def has_spoken(self):
        self._beats -= 1
        return self._beats >= 0

    def ask_to_stop(self):
        self.stopped = True


@pytest.mark.parametrize(
    ("beats", "cores", "noticed"),
    [(10, 0, 40), (10, 1, 629), (0, 0, 620), (10_000, 0, None)],
    ids=["deadlocked", "spinning", "never starts", "idle but answering"],
)
def test_silence_is_a_hang_sooner_if_the_service_is_also_idle(monkeypatch, beats, cores, noticed):
    monkeypatch.setattr(supervisor._Watch, "_cpu_seconds", lambda _watch: cores * now)
    monkeypatch.setattr(supervisor._Watch, "_is_paused", lambda _watch: False)
    watch = supervisor._Watch(child := Stuck(beats), 0)
    for now in range(2000):
        watch.look(now, 30)
        if child.stopped:
            break
    assert watch.hung_at == noticed


def test_a_run_and_its_worker_outlast_kills_and_a_hang_and_leave_no_orphan(finished_run, tmp_path):
    def services(up):
        return {process.cmdline()[4]: process for process in meshes.alive(meshes.family(up)[1:])}

    def writers():
        return {chunk.writer for chunk in run.chunks.listing().chunks} - earlier

    def games_since(nanoseconds):
        return {
            chunk.writer for chunk in run.chunks.listing().chunks if chunk > Chunk.of(nanoseconds, "", 0, 0)
        }

    run = RunDirectory(shutil.copytree(finished_run, tmp_path / "run"))
    earlier, log = {chunk.writer for chunk in run.chunks.listing().chunks}, tmp_path / "log"
    (settings := tmp_path / "mine.toml").write_text("up.hang_seconds = 8\narena.share = 0")
    command = ["playmesh", "up", "--run-dir", run.path]
    with (
        started(*command, "--config", settings, log=log) as up,
        started(*command, "--worker", log=tmp_path / "worker's log") as worker,
    ):
        eventually(lambda: len(writers()) == 2)
        assert sorted(services(worker)) == ["inference", "selfplay"]
        worker.terminate()
        assert worker.wait() == 0
        settings.write_text("half an edit")  # which a restart must not read
        before = services(up)
        eventually(lambda: "agent     listening" in log.read_text())
        before["exporter"].suspend()
        before["inference"].kill()
        eventually(
            lambda: (
                log.read_text().count("serving blob") > 1 and "restarting the inference" in log.read_text()
            )
        )
        eventually(lambda: "restarting the exporter service in 0.25 s, since it hung" in log.read_text())
        restarted = time.time_ns()
        eventually(lambda: games_since(restarted))
        assert log.read_text().count("restarting") == len(writers()) == 2  # so self-play has kept its games
        family = meshes.family(up)
        before["agent"].suspend()
        up.send_signal(signal.SIGKILL)
        eventually(lambda: not meshes.alive(family))
    totals = SnapshotReader(run.metrics).totals()
    assert totals.get("playmesh_selfplay_games_total") == run.chunks.listing().games
    assert "Traceback" not in log.read_text()
