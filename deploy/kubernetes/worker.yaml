apiVersion: apps/v1
kind: Deployment
metadata:
  name: errand-worker
spec:
  selector:
    matchLabels: {app: errand-worker}
  template:
    metadata:
      labels: {app: errand-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      # Long enough to finish a model call. Cut short, that one call is repeated.
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: errand
          args: [worker, --pool=default, --concurrency=64, "--metrics-addr=:9090"]
          envFrom:
            - secretRef: {name: errand-model}
          env:
            - {name: NATS_URL, value: "tls://nats-0.nats:4222,tls://nats-1.nats:4222,tls://nats-2.nats:4222"}
            - {name: ERRAND_CONFIG, value: /etc/errand/worker.toml}
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/errand, readOnly: true}
      volumes:
        - {name: config, secret: {secretName: errand-cluster, defaultMode: 0440, items: [{key: worker.toml, path: worker.toml}]}}
---
# Needs an adapter that serves errand_queue_jobs as an external metric: see docs/cluster.md.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: errand-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: errand-worker}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: External
      external:
        # Waiting and held jobs together: by the waiting alone, busy workers would be scaled away.
        metric:
          name: errand_queue_jobs
          selector:
            matchLabels: {queue: run-default}
        # Three quarters of --concurrency.
        target: {type: AverageValue, averageValue: "48"}
