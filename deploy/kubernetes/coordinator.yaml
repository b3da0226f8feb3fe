apiVersion: apps/v1
kind: Deployment
metadata:
  name: errand-coordinator
spec:
  replicas: 2
  selector:
    matchLabels: {app: errand-coordinator}
  template:
    metadata:
      labels: {app: errand-coordinator}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      # Long enough to finish a model call. Cut short, that one call is repeated.
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: coordinator
          image: errand
          args: [coordinator, --max-store-bytes=6000000000, "--metrics-addr=:9090"]
          envFrom:
            - secretRef: {name: errand-model}
          env:
            - {name: NATS_URL, value: "tls://nats-0.nats:4222,tls://nats-1.nats:4222,tls://nats-2.nats:4222"}
            - {name: ERRAND_CONFIG, value: /etc/errand/coordinator.toml}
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
        - {name: config, secret: {secretName: errand-cluster, defaultMode: 0440, items: [{key: coordinator.toml, path: coordinator.toml}]}}
