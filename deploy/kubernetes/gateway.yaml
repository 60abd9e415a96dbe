apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      terminationGracePeriodSeconds: 20
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: gateway}
      containers:
        - name: gateway
          image: threadwire
          command: [threadwire, gateway, --host, 0.0.0.0, --port, "8000"]
          env:
            - {name: THREADWIRE_REDIS_URL, value: "redis://redis:6379"}
            - name: THREADWIRE_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: redis, key: password}
            - {name: THREADWIRE_LOG_FORMAT, value: json}
            - {name: THREADWIRE_METRICS_HOST, value: 0.0.0.0}
            - {name: THREADWIRE_METRICS_PORT, value: "9090"}
          envFrom:
            - configMapRef: {name: settings, optional: true}
            - secretRef: {name: gateway, optional: true}
          ports:
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /ok, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /ok, port: metrics}
            timeoutSeconds: 3
            failureThreshold: 6
          lifecycle:
            # Load balancers learn of a pod's end a moment late.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Point your Ingress or Gateway here. It needs WebSockets, no response buffering, and no stickiness.
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app: gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Apart from the one above, so that exposing that one exposes no metrics.
apiVersion: v1
kind: Service
metadata:
  name: gateway-metrics
spec:
  selector: {app: gateway}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: gateway}
