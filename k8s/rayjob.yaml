apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: orchestrate-sweep
spec:
  entrypoint: orchestrate submit /job/job.yaml --address auto
  # Otherwise the GPUs stay taken after the sweep.
  shutdownAfterJobFinishes: true
  # Otherwise one pod that cannot be scheduled leaves the others holding their GPUs for ever.
  preRunningDeadlineSeconds: 1800
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    # kustomization.yaml copies both from the RayCluster.
    headGroupSpec: {}
    workerGroupSpecs: []
  submitterPodTemplate:
    metadata:
      labels: {app.kubernetes.io/part-of: orchestrate}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: the-head's
          env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
