# An on-demand head, and spot GPU workers that scale from zero. Replace each YOUR_..., then:
#   ray up cluster/aws.yaml && ray dashboard cluster/aws.yaml
# No node has a public address, so run these inside the VPC or over a VPN. docs/clusters.md has the rest.
cluster_name: raysurv
auth_mode: token
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true
  cache_stopped_nodes: false  # a stopped node's disk would keep patient data

auth:
  ssh_user: ubuntu

docker:
  image: YOUR_REGISTRY/raysurv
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
        ImageId: YOUR_AMI  # with Docker and NVIDIA's driver, such as the Deep Learning Base GPU AMI for Ubuntu
        # Without groups of your own, Ray makes one that opens SSH to the internet.
        NetworkInterfaces:
          - DeviceIndex: 0
            SubnetId: YOUR_PRIVATE_SUBNET
            Groups: [YOUR_SECURITY_GROUP]
            AssociatePublicIpAddress: false
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: YOUR_HEAD_PROFILE}  # without one, Ray grants all of EC2 and S3
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      <<: *node
      InstanceType: g6.xlarge
      IamInstanceProfile: {Name: YOUR_WORKER_PROFILE}
      InstanceMarketOptions: {MarketType: spot}

initialization_commands:
  - aws ecr get-login-password --region us-east-1 | docker login --username AWS --password-stdin YOUR_REGISTRY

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
