import asyncio
import shutil
import subprocess

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from playmesh.config.settings import SecuritySettings
from playmesh.errors import InputError
from playmesh.inference.service import SERVICE
from playmesh.rpc import security
from playmesh.store.models import ModelRepository
from playmesh_client import AgentClient, AsyncClient, Client, RequestError
from playmesh_client._wire import CHANNEL_OPTIONS, INFERENCE_SERVICE
from support import meshes
from support.meshes import started
from support.models import serve, times

TOKEN = "a-token-for-these-tests"
X = {"x": np.ones((1, 2), np.float32)}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    paths = {key: str(folder / key) for key in ("tls_cert", "tls_key", "token_file")}
    options = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=playmesh",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(
        [meshes.program("openssl"), *options, "-out", paths["tls_cert"], "-keyout", paths["tls_key"]],
        check=True,
    )
    (folder / "token_file").write_text(TOKEN + "\r\n")
    return paths


async def test_every_call_but_health_needs_the_token(tmp_path, secured):
    ModelRepository(tmp_path).publish("m", 1, times(1))
    async with serve(tmp_path, security={"token_file": secured["token_file"]}) as server:
        async with grpc.aio.insecure_channel(server.address, CHANNEL_OPTIONS) as channel:
            methods = [
                f"/{name}/{m.name}"
                for name in (INFERENCE_SERVICE, SERVICE.full_name)
                for m in SERVICE.methods
            ]
            for method in (*methods, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"):
                for metadata in ((), (("authorization", f"Bearer {TOKEN}x"),)):
                    assert (
                        await channel.unary_stream(method)(b"", metadata=metadata).code()
                        == grpc.StatusCode.UNAUTHENTICATED
                    )
            assert (
                await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
            ).status == 1
        async with AsyncClient(server.address) as client:
            with pytest.raises(RequestError, match="UNAUTHENTICATED"):
                await client.infer("m", X)


async def test_with_tls_only_a_caller_that_trusts_the_certificate_gets_through(tmp_path, secured):
    ModelRepository(tmp_path).publish("m", 1, times(1))
    async with serve(tmp_path, security=secured) as server:
        async with AsyncClient(server.address, token=TOKEN, tls=secured["tls_cert"]) as client:
            assert (await client.infer("m", X)).version == 1
        for tls in (False, True):
            with (
                Client(server.address, token=TOKEN, tls=tls) as client,
                pytest.raises(RequestError, match="agree on TLS"),
            ):
                await asyncio.to_thread(client.infer, "m", X, timeout=0.3)


def test_the_mesh_works_behind_tls_and_records_no_secret(finished_run, tmp_path, secured):
    run_dir = shutil.copytree(finished_run, tmp_path / "run", ignore=shutil.ignore_patterns("live"))
    settings = [f"--set=security.{key}={path}" for key, path in secured.items()]
    position = {"setup": {"dealer": 2, "trump": None, "hands": [["AS"], None, None]}}
    with started("playmesh", "up", "--run-dir", run_dir, *settings, log=tmp_path / "log") as process:
        address, exporter = meshes.address(run_dir, "agent"), meshes.address(run_dir, "exporter")
        with AgentClient(address, token=TOKEN, tls=secured["tls_cert"]) as agent:
            assert agent.move(position).action.startswith("bid")
        with (
            AgentClient(address, tls=secured["tls_cert"]) as agent,
            pytest.raises(RequestError, match="UNAUTHENTICATED"),
        ):
            agent.encode(position)
        meshes.eventually(lambda: meshes.scrape(exporter).get("playmesh_selfplay_games_per_minute"))
        process.terminate()
        process.wait()
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "workstation.example:8001"])
def test_listening_beyond_loopback_takes_both_guards_or_an_explicit_setting(address, secured):
    tls, token = {**secured, "token_file": ""}, {"token_file": secured["token_file"]}
    for not_enough in ({}, tls, token):
        with pytest.raises(InputError, match=r"security\.allow_insecure"):
            security.check_exposure("agent.address", address, SecuritySettings(**not_enough))
    for enough in (secured, {"allow_insecure": True}):
        security.check_exposure("agent.address", address, SecuritySettings(**enough))


def test_unusable_secrets_are_refused_by_name(secured, tmp_path):
    (tmp_path / "short").write_text("abc")
    for changes, cause in (
        ({"token_file": str(tmp_path / "short")}, "16 to 1024"),
        ({"tls_key": ""}, "set together"),
        ({"tls_key": str(tmp_path / "short")}, "not a PEM"),
        ({"tls_cert": str(tmp_path / "absent")}, "tls_cert: cannot read"),
    ):
        with pytest.raises(InputError, match=cause):
            security.check_exposure(
                "agent.address", "127.0.0.1:0", SecuritySettings(**{**secured, **changes})
            )
