# One of these for each workspace. A toolhost is known by its host name and
# folder: a StatefulSet keeps the name, and never runs two pods under it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: errand-toolhost
spec:
  replicas: 1
  serviceName: errand-toolhost
  selector:
    matchLabels: {app: errand-toolhost}
  template:
    metadata:
      labels: {app: errand-toolhost}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      # It makes no model call, and a tool call that is cut short is repeated.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: toolhost
          image: errand
          args: [toolhost, --dir=/workspace/main, "--metrics-addr=:9090"]
          env:
            - {name: NATS_URL, value: "tls://nats-0.nats:4222,tls://nats-1.nats:4222,tls://nats-2.nats:4222"}
            - {name: ERRAND_CONFIG, value: /etc/errand/toolhost.toml}
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/errand, readOnly: true}
      initContainers:
        # Makes an empty workspace. Put a clone of your repository in its place.
        - name: workspace
          image: errand
          command: [git, init, /workspace/main]
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: config, secret: {secretName: errand-cluster, defaultMode: 0440, items: [{key: toolhost.toml, path: toolhost.toml}]}}
  volumeClaimTemplates:
    - metadata: {name: workspace}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
    # What was trusted, and what is always allowed.
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
