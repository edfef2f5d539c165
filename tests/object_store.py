"""A real S3 server on loopback: SeaweedFS."""

import os
import secrets
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import monotonic, sleep

import pytest

_SERVERS = ("master", "volume", "filer", "s3")


def program(name: str) -> str:
    """The path of a program that .ci/run installs. Without it a test is skipped, but fails in CI."""
    if found := shutil.which(name):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on PATH")


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextmanager
def s3_bucket(folder: Path) -> Iterator[str]:
    """An empty bucket's URI. Meanwhile the environment leads this process and its children to it."""
    weed = program("weed")
    flags = [f"-{server}.port{kind}" for server in _SERVERS for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    command = [
        *(weed, "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-s3.port.iceberg=0", "-master.electionTimeout=1s"),
        *("-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
        "AWS_ACCESS_KEY_ID": "tests",  # the server takes its one user from the same variables
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    log = folder / "weed.log"
    with pytest.MonkeyPatch.context() as patch, log.open("wb") as output:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        with subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server:
            try:
                _make_bucket(server, log)
                yield "s3://bucket"
            finally:
                server.kill()
                for name in _SERVERS:  # no flag moves these
                    Path(f"/tmp/seaweedfs-{name}-grpc-{ports[f'-{name}.port.grpc']}.sock").unlink(
                        missing_ok=True
                    )


def _make_bucket(server: subprocess.Popen, log: Path) -> None:
    from pyarrow import fs

    store = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], allow_bucket_creation=True)
    deadline = monotonic() + 120
    while True:
        try:
            store.create_dir("bucket")
            for _ in range(2):  # a new server stalls on its second write, while it adds volumes
                with store.open_output_stream("bucket/ready") as stream:
                    stream.write(b"ready")
            return store.delete_file("bucket/ready")
        except OSError as error:
            if server.poll() is not None or monotonic() > deadline:
                pytest.fail(f"SeaweedFS did not start: {error}\n{log.read_text()[-3000:]}")
            sleep(0.2)
