# A standing cluster for KubeRay 1.6 or newer, whose spot GPU workers scale from zero. Replace each YOUR_..., then:
#   kubectl apply -f cluster/raycluster.yaml
#   export RAY_AUTH_TOKEN=$(kubectl get secret raysurv -o jsonpath='{.data.auth_token}' | base64 -d)
#   kubectl port-forward service/raysurv-head-svc 8265
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: raysurv
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "2"}  # of 4: the others are for Ray and the job's driver
    template:
      spec:
        serviceAccountName: YOUR_SERVICE_ACCOUNT  # with access to the storage
        containers:
          - name: head
            image: YOUR_REGISTRY/raysurv
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          serviceAccountName: YOUR_SERVICE_ACCOUNT
          restartPolicy: Never  # the autoscaler replaces a lost pod
          # On EKS: eks.amazonaws.com/capacityType: SPOT
          nodeSelector: {cloud.google.com/gke-spot: "true"}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: YOUR_REGISTRY/raysurv
              resources:
                requests: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
