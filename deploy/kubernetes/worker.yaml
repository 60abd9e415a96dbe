apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      # THREADWIRE_DRAIN_SECONDS (20), and time to hand back what is left.
      terminationGracePeriodSeconds: 30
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
            matchLabels: {app: worker}
      containers:
        - name: worker
          image: threadwire
          command: [threadwire, worker]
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
            - secretRef: {name: worker, optional: true}
          ports:
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /ok, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          # Agent code may block for a while and recover, so only five minutes of it count as a hang.
          livenessProbe:
            httpGet: {path: /ok, port: metrics}
            timeoutSeconds: 3
            failureThreshold: 30
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: worker}
