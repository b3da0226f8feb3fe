# The toolhosts that check repositories out for campaigns, and publish them. They keep nothing, so there may be any number.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: errand-repositories
spec:
  replicas: 2
  selector:
    matchLabels: {app: errand-repositories}
  template:
    metadata:
      labels: {app: errand-repositories}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Scripts and checks run in bubblewrap, which needs user namespaces and a whole /proc. A pod gets that only in a user namespace of its own.
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: Unconfined}
        appArmorProfile: {type: Unconfined}
      containers:
        - name: toolhost
          image: errand
          args: [toolhost, "--repos=https://github.com/acme/**", --concurrency=16, "--metrics-addr=:9090"]
          envFrom:
            # Such as GITHUB_TOKEN.
            - secretRef: {name: errand-forges}
          env:
            - {name: NATS_URL, value: "tls://nats-0.nats:4222,tls://nats-1.nats:4222,tls://nats-2.nats:4222"}
            - {name: ERRAND_CONFIG, value: /etc/errand/toolhost.toml}
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          resources:
            requests: {cpu: "2", memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, procMount: Unmasked, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/errand, readOnly: true}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: config, secret: {secretName: errand-cluster, defaultMode: 0440, items: [{key: toolhost.toml, path: toolhost.toml}]}}
