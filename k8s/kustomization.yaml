# See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [raycluster.yaml, rayjob.yaml, volume.yaml, networkpolicy.yaml]

# The job, and any model files that it names.
configMapGenerator:
  - name: orchestrate-job
    files: [job.yaml]
    options: {disableNameSuffixHash: true}

# For InfiniBand or RoCE:
# patches: [{path: rdma.yaml, target: {kind: RayCluster}}]

replacements:
  # The RayJob's own cluster is the RayCluster's twin.
  - source: {kind: RayCluster, fieldPath: spec.headGroupSpec}
    targets: [{select: {kind: RayJob}, fieldPaths: [spec.rayClusterSpec.headGroupSpec]}]
  - source: {kind: RayCluster, fieldPath: spec.workerGroupSpecs}
    targets: [{select: {kind: RayJob}, fieldPaths: [spec.rayClusterSpec.workerGroupSpecs]}]
  - source: {kind: RayCluster, fieldPath: spec.headGroupSpec.template.spec.containers.0.image}
    targets: [{select: {kind: RayJob}, fieldPaths: [spec.submitterPodTemplate.spec.containers.0.image]}]
