"""Finding GPUs and cores, and dividing them among the services."""

import pytest

from playmesh.config import resolve
from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.hardware import adapters, gpus, machine, placement
from playmesh.models import resources
from playmesh.telemetry.gpu_metrics import GpuCollector
from playmesh.telemetry.snapshots import Totals
from support.cards import GB, card, hardware, install_nvml, install_vulkan, vulkan_device

SPLIT = "placement.mode=split"
MIG_CARD = card("GPU-a100", "A100", mig=[card("MIG-x1", size=5), None, card("MIG-y2", size=10)])


def plan(machine, *assignments):
    settings = resolve.without_run(Options(assignments=assignments))
    return placement.plan(settings, machine) if machine else resources.plan(settings)


def numbers(*allocations):
    return [allocation.gpu and int(allocation.gpu.name[5:]) for allocation in allocations]


@pytest.mark.parametrize("count", [1, 2, 4, 8])
def test_standard_serves_from_every_gpu_and_trains_on_the_last(count):
    placed = plan(hardware(count))
    assert numbers(*placed.inference, placed.trainer) == [*range(count), count - 1]
    assert placed.pools["acting"] == placed.pools["learning"]
    assert placed.selfplay_processes == 8
    assert [allocation.gpu_bytes for allocation in placed.inference] == [6 * GB] * (count - 1) + [2 * GB]
    assert placed.trainer.gpu_bytes == 4 * GB


@pytest.mark.parametrize("count", [0, 2, 4, 8])
def test_split_gives_the_pools_their_own_gpus_and_whole_cores(count):
    machine = hardware(count)
    placed = plan(machine, SPLIT)
    assert numbers(*placed.inference, placed.trainer) == ([*range(count)] or [None, None])
    acting, learning = (set(pool.cpus) for pool in placed.pools.values())
    assert acting | learning == set(range(16)) and not acting & learning
    assert all({*core} <= acting or {*core} <= learning for core in machine.cpus)
    assert placed.trainer.threads == len(learning) == (4 if count else 8)
    assert placed.selfplay_processes % len(placed.inference) == 0


@pytest.mark.parametrize(
    ("machine", "assignments", "devices"),
    [
        (hardware(1), [SPLIT, "trainer.device=cpu"], [0, None]),
        (hardware(1), [SPLIT, "inference.device=cpu"], [None, 0]),
        (hardware(2), [SPLIT, "inference.device=cuda:1"], [1, 0]),
        (hardware(4), [SPLIT, "trainer.device=cuda:1"], [0, 2, 3, 1]),
        (hardware(4), ["inference.device=cuda:2", "trainer.device=cuda:0"], [2, 0]),
        (hardware(2), ["inference.processes=3"], [0, 1, 0, 1]),
        (hardware(sizes=[24, 8]), [SPLIT], [1, 0]),
    ],
)
def test_named_devices_are_honoured_and_the_rest_fit_around_them(machine, assignments, devices):
    placed = plan(machine, *assignments)
    assert numbers(*placed.inference, placed.trainer) == devices


def test_processes_on_one_card_share_its_budget_unless_one_is_set():
    assert [allocation.gpu_bytes for allocation in plan(hardware(1), "inference.processes=2").inference] == [
        GB,
        GB,
    ]
    assert plan(hardware(1), "inference.memory_gb=3").inference[0].gpu_bytes == 3 * GB


@pytest.mark.parametrize(
    ("machine", "assignments", "cause"),
    [
        (hardware(1), [], "needs one GPU for inference and another for the trainer"),
        (hardware(2), ["inference.device=cuda:1", "trainer.device=cuda:1"], "both would be on cuda:1"),
        (hardware(cores=1), [], "needs 2 cores"),
        (hardware(cores=4), ["placement.learning_cores=4"], "needs 5 cores"),
    ],
)
def test_split_with_too_few_devices_says_so(machine, assignments, cause):
    with pytest.raises(InputError, match=cause):
        plan(machine, SPLIT, *assignments)


def test_a_gpu_that_is_not_there_is_refused_with_those_that_are():
    with pytest.raises(PlaymeshError, match=r"trainer\.device=cuda:2 cannot work: .*cuda:1 RTX 4060, 8 GB"):
        plan(hardware(2), "trainer.device=cuda:2")


@pytest.mark.parametrize(
    ("visible", "uuids"),
    [
        (None, ["GPU-aa", "GPU-ab", "MIG-x1", "MIG-y2"]),
        ("1, 0", ["GPU-ab", "GPU-aa"]),
        ("GPU-ab,7,0", ["GPU-ab"]),
        ("MIG-y2,MIG-x", ["MIG-y2", "MIG-x1"]),
        ("2", ["MIG-x1"]),
        ("GPU-a", []),
        ("-1", []),
        ("", []),
    ],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(monkeypatch, visible, uuids):
    install_nvml(monkeypatch, [card("GPU-aa"), card("GPU-ab"), MIG_CARD], visible=visible)
    survey = gpus.survey()
    assert [(gpu.name, gpu.uuid) for gpu in survey.gpus] == [(f"cuda:{n}", u) for n, u in enumerate(uuids)]
    assert bool(uuids) != ("CUDA_VISIBLE_DEVICES hides" in survey.absence)
    for gpu, entry in zip(survey.gpus, visible.split(",") if visible else uuids, strict=False):
        gpus.narrow_to(gpu)
        assert gpus.os.environ[gpus.VISIBLE] == entry.strip()


def test_an_old_card_is_passed_over_and_an_old_driver_is_named(monkeypatch):
    install_nvml(monkeypatch, [card("GPU-new"), card("GPU-old", "GTX 1080", (6, 1))])
    placed = plan(None)
    assert numbers(*placed.inference, placed.trainer) == [0, 0]
    with pytest.raises(PlaymeshError, match=r"compute capability 6\.1"):
        plan(None, "inference.device=cuda:1")
    monkeypatch.setattr(gpus.pynvml, "nvmlSystemGetDriverVersion", lambda: "550.54")
    (allocation,) = plan(None).inference
    assert allocation.gpu is None and allocation.broken and "driver 550.54 is too old" in allocation.no_gpu


def names(placed):
    return [allocation.gpu and allocation.gpu.name for allocation in (*placed.inference, placed.trainer)]


@pytest.mark.parametrize(
    ("count", "assignments", "devices"),
    [
        (1, [], ["cuda:0", None]),
        (1, ["inference.device=cpu"], [None, "cuda:0"]),
        (1, ["trainer.device=cuda:0"], [None, "cuda:0"]),
        (1, ["trainer.device=cuda:0", "inference.device=cuda:0"], ["cuda:0", "cuda:0"]),  # as MPS allows
        (3, [], ["cuda:0", "cuda:1", "cuda:2"]),
    ],
)
def test_auto_gives_a_card_in_exclusive_process_mode_to_one_process(count, assignments, devices):
    placed = plan(hardware(count, exclusive=True), *assignments)
    assert names(placed) == devices
    if devices[-1] is None:
        assert "exclusive-process mode" in placed.trainer.no_gpu and not placed.trainer.broken


def test_compute_modes_are_read_and_named(monkeypatch):
    install_nvml(monkeypatch, [card("GPU-a"), card("GPU-b", mode=3), card("GPU-c", mode=2)])
    shared, exclusive, prohibited = gpus.survey().gpus
    assert gpus.exclusive_remedy(shared, "no kernel image") is None and "Prohibited" in prohibited.fault
    assert "trainer.device=cpu" in gpus.exclusive_remedy(exclusive, "anything")


RADEON, IRIS = vulkan_device("Radeon"), vulkan_device("Iris", "integrated", "0x8086:0x46a6")
LLVMPIPE, GEFORCE = (
    vulkan_device("llvmpipe", "software", "0x10005:0x0"),
    vulkan_device("RTX", ids="x", uuid="a"),
)


@pytest.mark.parametrize(
    ("cards", "options", "devices", "models"),
    [
        ([], {}, [LLVMPIPE, IRIS, RADEON], ["Radeon", None]),
        ([], {}, [LLVMPIPE, IRIS], ["Iris", None]),
        ([], {}, [LLVMPIPE], [None, None]),
        ([], {}, [RADEON, dict(RADEON)], ["Radeon", None]),
        ([card("GPU-a")], {}, [GEFORCE, RADEON], ["RTX 4060", "RTX 4060"]),
        ([card("GPU-a")], {"driver": "535.1"}, [GEFORCE], ["RTX", None]),
        ([card("GPU-a")], {"visible": ""}, [GEFORCE], [None, None]),
    ],
)
def test_auto_takes_webgpu_where_cuda_cannot_work(monkeypatch, cards, options, devices, models):
    install_nvml(monkeypatch, cards, **options)
    install_vulkan(monkeypatch, devices)
    monkeypatch.setenv(adapters.ALLOW_SOFTWARE, "1")
    placed = plan(None)
    assert [
        allocation.gpu and allocation.gpu.model for allocation in (*placed.inference, placed.trainer)
    ] == models


@pytest.mark.parametrize(
    ("devices", "setting", "cause"),
    [
        ([], "webgpu", "Vulkan finds no GPU"),
        ([LLVMPIPE], "webgpu", "llvmpipe only imitates a GPU"),
        ([RADEON, IRIS], "webgpu:2", "webgpu:0 Radeon, discrete; webgpu:1 Iris, integrated"),
        ([RADEON, dict(RADEON)], "webgpu:1", "only the first Radeon"),
    ],
)
def test_an_adapter_that_cannot_be_used_is_refused_with_the_cause(monkeypatch, devices, setting, cause):
    install_vulkan(monkeypatch, devices)
    with pytest.raises(PlaymeshError, match=f"inference.device={setting} cannot work: .*{cause}"):
        plan(None, f"inference.device={setting}")


def test_one_card_under_two_providers_is_shared_and_measured_as_one(monkeypatch):
    install_nvml(monkeypatch, [card("GPU-a")])
    install_vulkan(monkeypatch, [GEFORCE])
    assert plan(None, "inference.device=webgpu").trainer.gpu_bytes == 4 * GB
    with pytest.raises(InputError, match="needs one GPU for inference and another"):
        plan(None, "inference.device=webgpu", SPLIT)
    totals = Totals(GpuCollector(lambda: ["webgpu:0"]).collect())
    assert totals.by_label("playmesh_gpu_utilization_ratio", "device") == {"cuda:0": 0.75, "webgpu:0": 0.75}


def test_gpu_metrics_have_what_each_device_offers(monkeypatch):
    install_nvml(monkeypatch, [card("GPU-aa"), MIG_CARD])
    totals = Totals(GpuCollector().collect())
    assert totals.by_label("playmesh_gpu_utilization_ratio", "device") == {"cuda:0": 0.75}
    assert totals.get("playmesh_gpu_memory_total_bytes", device="cuda:2") == 10 * GB
    assert totals.get("playmesh_gpu_power_watts", device="cuda:0") == 90


@pytest.mark.parametrize(
    ("membership", "limits", "cores", "memory"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3, None),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "1000000"}, 64, 1_000_000),
        (
            "4:memory:/job\n1:cpu,cpuacct:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "memory/job/memory.limit_in_bytes": "2000000",
            },
            1,
            2_000_000,
        ),
    ],
)
def test_cgroup_limits_count(tmp_path, monkeypatch, membership, limits, cores, memory):
    unlimited = machine.psutil.virtual_memory().total
    for name, text in {
        "proc/self/cgroup": membership,
        **{f"sys/fs/cgroup/{k}": v for k, v in limits.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _pid: set(range(64)))
    assert (machine.cores(), machine.memory_bytes()) == (cores, memory or unlimited)
