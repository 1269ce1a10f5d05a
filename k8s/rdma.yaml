# Gives the first worker group the node's RDMA devices. Use your device plugin's resource name.
- op: add
  path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources/limits/rdma~1rdma_shared_device_a
  value: "1"
