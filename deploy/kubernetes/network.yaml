apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector:
    matchLabels: {app: redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app, operator: In, values: [gateway, worker]}
      ports:
        - port: 6379
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [gateway, worker]}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8000
    - from:
        - namespaceSelector:
            matchExpressions:
              # Where your Prometheus and KEDA run.
              - {key: kubernetes.io/metadata.name, operator: In, values: [monitoring, keda]}
      ports:
        - port: 9090
