"""The files for clouds, as far as they can be checked without one. None of their commands is run."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from importlib.resources import files

import pytest
import ray
import yaml
from botocore.session import Session
from botocore.validate import validate_parameters
from object_store import program
from ray.autoscaler._private.aws import config as aws
from ray.autoscaler._private.gcp import config as gcp
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start
from studies import ROOT
from typer.main import get_command

from raysurv.cli import app
from raysurv.submit.code import package_files

CLUSTER = ROOT / "cluster"


def written(name):
    return yaml.safe_load((CLUSTER / name).read_text())


def prepared(name):
    """With Ray's defaults filled in, as `ray up` has it before it asks the cloud anything."""
    config = prepare_config(written(name))
    validate_config(config)
    return config


def node_configs(config):
    return {name: kind["node_config"] for name, kind in config["available_node_types"].items()}


def require_gpus_from_zero(config):
    (workers,) = (
        kind for name, kind in config["available_node_types"].items() if name != config["head_node_type"]
    )
    assert (workers["min_workers"], workers["resources"]["GPU"]) == (0, 1)
    assert 1 < workers["max_workers"] <= config["max_workers"]


@pytest.mark.parametrize("name", ["aws.yaml", "gcp.yaml"])
def test_launcher_file_scales_gpus_from_zero_behind_a_token_and_installs_nothing(name):
    config = prepared(name)
    require_gpus_from_zero(config)
    assert (config["auth_mode"], config["provider"]["use_internal_ips"]) == ("token", True)
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []
    head, worker = (
        start.make_context("start", shlex.split(config[f"{node}_start_ray_commands"][-1])[2:]).params
        for node in ("head", "worker")
    )
    assert (head["head"], head["dashboard_host"]) == (True, "127.0.0.1")
    assert head["autoscaling_config"] == "~/ray_bootstrap_config.yaml"
    assert worker["address"] == f"$RAY_HEAD_IP:{head['port']}"


def test_aws_nodes_are_valid_requests_and_leave_ray_no_group_or_role_to_make(monkeypatch):
    monkeypatch.setattr(aws, "_resource", lambda *_: pytest.fail("Ray would ask AWS"))
    config = aws._configure_from_network_interfaces(prepared("aws.yaml"))
    nodes = node_configs(aws._configure_security_group(aws._configure_iam_role(config)))
    request = Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for node in nodes.values():
        del node["SubnetIds"], node["SecurityGroupIds"]  # Ray's own notes, which it does not send
        validate_parameters(node | {"MinCount": 1, "MaxCount": 1}, request)
        assert node["InstanceType"] in request.members["InstanceType"].enum
        assert [interface["AssociatePublicIpAddress"] for interface in node["NetworkInterfaces"]] == [False]
    assert nodes["gpu"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert "InstanceMarketOptions" not in nodes["head"]


def test_gcp_nodes_are_valid_requests_and_get_no_public_address():
    api = files("googleapiclient") / "discovery_cache" / "documents" / "compute.v1.json"
    schemas = json.loads(api.read_text(encoding="utf-8"))["schemas"]

    def require(value, schema):
        schema = schemas.get(schema.get("$ref"), schema)
        if schema["type"] == "object":
            for key, inner in value.items():
                require(inner, schema["properties"][key])
        elif schema["type"] == "array":
            for inner in value:
                require(inner, schema["items"])
        else:
            assert isinstance(value, bool) == (schema["type"] == "boolean")
            assert value in schema.get("enum", [value])

    nodes = node_configs(gcp._configure_subnet(prepared("gcp.yaml"), compute=None))
    for node in nodes.values():
        require(node, schemas["Instance"])
        assert [set(interface) for interface in node["networkInterfaces"]] == [{"subnetwork"}]
    assert nodes["gpu"]["scheduling"]["provisioningModel"] == "SPOT"
    assert "scheduling" not in nodes["head"]


def test_kuberay_cluster_gives_rays_autoscaler_gpus_from_zero_behind_a_token():
    cluster = written("raycluster.yaml")
    cluster["metadata"]["namespace"] = "default"
    require_gpus_from_zero(_derive_autoscaling_config_from_ray_cr(cluster))
    spec = cluster["spec"]
    assert (spec["authOptions"], spec["headGroupSpec"]["serviceType"]) == ({"mode": "token"}, "ClusterIP")
    assert spec["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]


def test_kuberay_job_runs_a_study_on_the_same_cluster():
    job = written("rayjob.yaml")["spec"]
    assert job["rayClusterSpec"] == written("raycluster.yaml")["spec"]
    name, command, *words = shlex.split(job["entrypoint"])
    assert name == "raysurv"
    assert "://" in get_command(app).commands[command].make_context(command, words).params["out"]


def test_what_the_image_copies_installs_and_that_raysurv_ships_what_a_checkout_does(tmp_path):
    copied = re.findall(r"^COPY (.+) /tmp/source", (CLUSTER / "Dockerfile").read_text(), re.M)
    names, rules = " ".join(copied).split(), (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == set(names)
    (tmp_path / "source").mkdir()
    for name in names:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / "source" / name)
    offline = [
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--no-compile",
        "--disable-pip-version-check",
    ]
    site = tmp_path / "site-packages"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "-t", site, tmp_path / "source"], check=True
    )
    code = "from raysurv.submit.code import package_files; print(*package_files().values(), sep='\\n')"
    shipped = subprocess.run(
        [sys.executable, "-c", code], cwd=site, capture_output=True, text=True, check=True
    )
    assert set(shipped.stdout.splitlines()) == {str(site / place) for place in package_files()}


def test_shell_scripts_pass_shellcheck():
    command = [program("shellcheck"), *CLUSTER.glob("*.sh"), ROOT / ".ci" / "run"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (0, "")
