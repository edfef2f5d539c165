# One image for the head and for CPU and GPU workers. From the root of a clone:
#   docker build --platform linux/amd64 -f cluster/Dockerfile -t YOUR_REGISTRY/raysurv .
# torch brings its own CUDA libraries; a GPU host needs only NVIDIA's driver and container toolkit.
FROM python:3.11-slim

# Ray's launcher needs rsync, ssh and sudo on a node, KubeRay's probes wget, and XGBoost OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openssh-client procps rsync sudo wget \
    && rm -rf /var/lib/apt/lists/*

ARG TORCH=torch==2.13.0
RUN pip install --no-cache-dir "$TORCH"

COPY pyproject.toml README.md /tmp/source/
COPY raysurv /tmp/source/raysurv
# The head's autoscaler starts workers with the clouds' clients.
RUN pip install --no-cache-dir "/tmp/source[h5ad]" boto3 cryptography google-api-python-client \
    && rm -rf /tmp/source

# The launcher mounts files as the host's first user, and uses sudo only to take them over.
RUN useradd --create-home --uid 1000 --shell /bin/bash ray \
    && echo 'ray ALL=NOPASSWD: ALL' >/etc/sudoers.d/ray
USER 1000
WORKDIR /home/ray
ENV HOME=/home/ray \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
