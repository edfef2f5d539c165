"""Where work goes. The GPUs are Ray's fake ones, and their workers compute on the CPU."""

import subprocess

import pandas as pd
import pytest
from machines import BASELINE, NETWORK, ended, kill_session, require_success

SMALL = {"search": {"trials": 3}, "explain": None}


def require_refusal(run, words):
    status, _, errors = ended(run)
    assert (status, errors.count("\n")) == (2, 1), errors
    assert words in errors


def test_networks_share_the_gpus_and_baselines_get_cpus_in_tune_train_and_data(machines, undisturbed):
    machines.head()
    machines.node(num_cpus=5, num_gpus=2)
    slow = NETWORK | {"name": "slow", "space": {"epochs": 1500}}  # Train's workers get very uneven loads
    machines.study([NETWORK, slow, BASELINE], resources={"gpu": 0.5})
    machines.hold("search")
    run = machines.run(fake_cards=True)
    machines.held(run)
    machines.release()
    require_success(run)
    log = machines.log()
    assert log.groupby(["model", "phase"]).gpu.agg(set).to_dict() == {
        (model, phase): {share}
        for model, share in (("Network", 0.5), ("Baseline", 0))
        for phase in ("search", "refit", "explain")
    }
    refits = log.query("model == 'Network' and phase == 'refit'").drop_duplicates("pid")
    assert sorted(refits.cards) == ["0", "0", "1", "1"]
    scores = [
        pd.read_parquet(folder / "tables/scores.parquet").query("model == 'Network' and metric == 'c_index'")
        for folder in (machines.folder / "run", undisturbed)
    ]
    assert scores[0].value.tolist() == pytest.approx(scores[1].value.tolist(), abs=0.005)


@pytest.mark.parametrize("version", [1, 2])
def test_gpus_are_found_on_a_cluster_that_has_scaled_to_zero(machines, version):
    machines.autoscaling_head(version, gpu={"CPU": 2, "GPU": 1})
    machines.study(**SMALL)
    require_success(machines.run(fake_cards=True))
    assert set(machines.log().gpu) == {1}


def test_cluster_that_can_start_no_gpu_refuses_cuda_and_runs_auto_on_cpus(machines):
    machines.autoscaling_head(1, cpu={"CPU": 1})
    machines.study(**SMALL)
    require_refusal(machines.run("--set", "resources.device=cuda", out="other"), "no GPU and can start none")
    require_success(machines.run())
    assert set(machines.log().gpu) == {0}


def test_gpu_that_torch_cannot_use_is_left_alone(machines):
    machines.environment["CUDA_VISIBLE_DEVICES"] = "99"
    machines.head(num_cpus=1, num_gpus=1)
    machines.study(**SMALL)
    require_refusal(machines.run("--set", "resources.device=cuda"), "Install a CUDA build of torch")
    assert "networks train on CPUs" in require_success(machines.run())


def test_cluster_without_cpus_is_refused_and_one_that_loses_them_all_is_given_up(machines):
    machines.head()
    machines.study(resources={"wait": 0.5})
    require_refusal(machines.run(), "offers no CPU")
    node = machines.node()
    machines.hold("search")
    run = machines.run()
    machines.held(run)
    kill_session(node.pid)
    require_refusal(run, "No CPU of the cluster came free in 0.5 minutes")


def test_node_that_does_not_share_the_run_folder_is_refused_before_any_training(machines):
    (machines.folder / "disk").mkdir()
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    machines.head(num_cpus=1)
    machines.node(
        "unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', machines.folder / "disk"
    )
    machines.study()
    require_refusal(machines.run(out="disk/run"), "does not share the run folder")
    assert not list(machines.folder.glob("*.log"))


def test_pack_that_runs_out_of_memory_is_halved_until_it_fits(machines):
    def greedy(name, **space):
        return {"model": "probe_model:Greedy", "name": name, "space": {"epochs": 9, "layers": 1} | space}

    models = [greedy("fits", room=99), greedy("fails", room=1), greedy("dies", room=2, dies=True)]
    machines.study(models, search={"trials": 2}, explain=None, splits={"holdout": 0.3, "inner": 2})
    require_success(machines.run())
    trials = (
        pd.read_parquet(machines.folder / "run/tables/trials.parquet").set_index("model").validation_score
    )
    assert trials["fails"].tolist() == pytest.approx(trials["fits"].tolist(), abs=1e-3)
    assert trials["dies"].tolist() == pytest.approx(trials["fits"].tolist(), abs=1e-3)


@pytest.mark.parametrize(
    ("dies", "says"), [(False, "does not fit in the memory"), (True, "Workers keep dying")]
)
def test_single_fit_that_never_fits_ends_the_run_with_a_remedy(machines, dies, says):
    model = {"model": "probe_model:Greedy", "space": {"room": 0, "dies": dies}}
    machines.study([model], search={"trials": 1}, explain=None, resources={"workers": 1})
    require_refusal(machines.run(), says)
