apiVersion: v1
kind: Namespace
metadata:
  name: fedpca
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# The coordinator never dials out. Metrics are open only to the namespace "monitoring".
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coordinator
spec:
  podSelector:
    matchLabels: {app: fedpca-coordinator}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7443}]
    - ports: [{port: 9464}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
