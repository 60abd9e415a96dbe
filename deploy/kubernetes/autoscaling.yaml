apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef:
    name: worker
  # 0 works for plain runs, but crons and webhook retries wait until a worker is up.
  minReplicaCount: 2
  maxReplicaCount: 20
  pollingInterval: 10
  triggers:
    - type: metrics-api
      metadata:
        url: http://gateway-metrics.threadwire:9090/metrics
        format: prometheus
        # The queue's depth plus the runs in progress. Depth alone is zero whenever workers keep up, however busy.
        valueLocation: threadwire_demand
        # Runs for each worker: about what a core streams through LiteLLM. OpenAICompatibleModel suits 100 or more.
        targetValue: "25"
