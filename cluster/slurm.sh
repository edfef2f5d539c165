#!/usr/bin/env bash
# Runs one study on a Ray cluster that spans a Slurm allocation. With raysurv's environment active:
#   sbatch cluster/slurm.sh STUDY --out RUN [--set KEY=VALUE ...]
# Options before the script's name replace those below. The same command resumes the run, as does a requeue.
#SBATCH --job-name=raysurv
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@60
set -euo pipefail

if [ $# = 0 ] || [ -z "${SLURM_JOB_ID:-}" ]; then
    echo "usage: sbatch $0 STUDY --out RUN [--set KEY=VALUE ...]" >&2
    exit 2
fi

# The token is this job's own. It travels in the environment, which other users cannot read.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
PYTHONUSERBASE=$(python -c 'import site; print(site.getuserbase())')
export RAY_AUTH_TOKEN PYTHONUSERBASE RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
export AWS_EC2_METADATA_DISABLED=${AWS_EC2_METADATA_DISABLED:-true}

# This script runs on the first node, which becomes the head. Other jobs may share it, so no port is fixed.
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
free=$(python -c '
import socket, sys
host = socket.gethostbyname(sys.argv[1])
servers = [socket.create_server((host, 0)) for _ in range(2)]
print(host, *(server.getsockname()[1] for server in servers))' "${nodes[0]}")
read -r host port client_port <<<"$free"
address=$host:$port

# A head asks the cloud metadata addresses where it is, unless its home holds this file.
home=$(mktemp -d /tmp/raysurv-XXXXXX)
echo '{}' >"$home/ray_bootstrap_config.yaml"
ln -s "$HOME/.aws" "$HOME/.config" "$home"

steps=()
driver=
finish() {
    for process in "$driver" "${steps[@]}"; do  # the run first, so that it can give up its folder
        if jobs -pr | grep -qx "$process"; then
            kill "$process" || true
            [ "$process" != "$driver" ] || wait "$driver" || true
        fi
    done
    wait
    rm -rf "$home"
}
trap finish EXIT
trap 'exit 130' TERM INT

cpus=${SLURM_CPUS_PER_TASK:-1}
on() { exec srun --nodes=1 --ntasks=1 --cpus-per-task="$cpus" --nodelist="$1" "${@:2}"; }
options=(
    --block --num-cpus="$cpus" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" --temp-dir="$home"
    --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0
)
wait_for_nodes() {
    for _ in $(seq 150); do
        for step in "${steps[@]}"; do
            kill -0 "$step" 2>/dev/null || break 2
        done
        python -c '
import socket, sys
socket.create_connection(sys.argv[1].split(":"), 5).close()  # Ray itself would wait for minutes
import ray
ray.init(sys.argv[1])
sys.exit(sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]))' "$address" "$1" &>/dev/null && return
        sleep 2
    done
    echo "Ray did not start on all of ${nodes[*]}. Its reason is above." >&2
    exit 1
}

on "${nodes[0]}" env HOME="$home" ray start --head --node-ip-address="$host" --port="$port" \
    --include-dashboard=false --ray-client-server-port="$client_port" --disable-usage-stats "${options[@]}" >/dev/null &
steps+=($!)
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
    on "$node" ray start --address="$address" "${options[@]}" >/dev/null &
    steps+=($!)
done
wait_for_nodes ${#nodes[@]}

(trap - INT && exec python -m raysurv run "$@" --address "$address") &
driver=$!
wait "$driver"
