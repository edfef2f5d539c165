# An on-demand head, and spot GPU workers that scale from zero. Replace each YOUR_..., then:
#   ray up cluster/gcp.yaml && ray dashboard cluster/gcp.yaml
# No node has a public address, so run these inside the VPC or over a VPN. docs/clusters.md has the rest.
cluster_name: raysurv
auth_mode: token
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5

provider:
  type: gcp
  project_id: YOUR_PROJECT
  region: us-central1
  availability_zone: us-central1-a
  use_internal_ips: true
  cache_stopped_nodes: false  # a stopped node's disk would keep patient data

auth:
  ssh_user: ubuntu

docker:
  image: YOUR_REGISTRY/YOUR_PROJECT/YOUR_REPOSITORY/raysurv
  container_name: raysurv
  pull_before_run: true
  run_options: ["--ulimit nofile=65536:65536"]
  worker_run_options: ["--gpus all"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 2}  # of 4: the others are for Ray and the job's driver
    node_config:
      <<: &node
        # Without an interface of your own, Ray adds one with a public address, in the first subnet that it finds.
        networkInterfaces:
          - subnetwork: projects/YOUR_PROJECT/regions/us-central1/subnetworks/YOUR_PRIVATE_SUBNET
        disks:
          - boot: true
            autoDelete: true
            initializeParams:
              diskSizeGb: 150
              diskType: zones/us-central1-a/diskTypes/pd-balanced
              sourceImage: YOUR_IMAGE  # with Docker and NVIDIA's driver, such as a Deep Learning VM's
      machineType: n2-standard-4
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      <<: *node
      machineType: g2-standard-4  # has one L4
      scheduling:
        provisioningModel: SPOT
        instanceTerminationAction: DELETE
        onHostMaintenance: TERMINATE
        automaticRestart: false
      serviceAccounts:  # Ray gives one only to the head, but workers write to the run folder too
        - email: YOUR_WORKER_ACCOUNT
          scopes: ["https://www.googleapis.com/auth/cloud-platform"]

initialization_commands:
  - gcloud auth print-access-token | docker login --username oauth2accesstoken --password-stdin YOUR_REGISTRY

# The image has everything. Left out, these would take Ray's defaults, which install other versions.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --metrics-export-port=8080
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
