# The run folders, which outlive the cluster.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: orchestrate-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
