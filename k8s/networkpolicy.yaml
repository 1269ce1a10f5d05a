# Ray's traffic is not encrypted, and a kvstore's servers run whatever reaches them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: orchestrate
spec:
  podSelector: &ours
    matchLabels: {app.kubernetes.io/part-of: orchestrate}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: *ours}]
    # The operator follows the job through the dashboard, with the token.
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports: [{port: 8265}]
  egress:
    - to: [{podSelector: *ours}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
