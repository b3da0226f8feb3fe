# A whole cluster on one machine. Copy .env.example to .env, then:
#   errand cluster init cluster --host 127.0.0.1:4222 --servers nats-0,nats-1,nats-2
#   docker compose up --detach --scale worker=4
# For commands, checks and campaigns, see compose.sandbox.yaml.
name: errand

x-nats: &nats
  image: docker.io/library/nats:2.15-alpine
  command: [nats-server, --config, /etc/nats/nats.conf]
  restart: unless-stopped
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 10s
    start_period: 30s

# Roles wait for NATS and for each other, so none has depends_on.
x-errand: &errand
  image: localhost/errand
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  # Only the owner of the cluster's files can read them.
  user: ${WORKSPACE_OWNER:?}
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  # Long enough to finish a model call. Cut short, that one call is repeated.
  stop_grace_period: 5m

x-errand-environment: &errand-environment
  NATS_URL: tls://nats-0:4222,tls://nats-1:4222,tls://nats-2:4222
  ERRAND_CONFIG: /etc/errand/config.toml
  ERRAND_METRICS_ADDR: ":9090"

x-model: &model
  ERRAND_MODEL: ${ERRAND_MODEL:?}
  # Passed on only if they are set.
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
  ANTHROPIC_API_KEY:

services:
  # To serve other machines, give their name for this one to --host, and take 127.0.0.1 out of the ports.
  nats-0:
    <<: *nats
    environment: {NATS_NAME: nats-0}
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["./cluster:/etc/nats:ro", "nats-0:/data"]
  nats-1:
    <<: *nats
    environment: {NATS_NAME: nats-1}
    ports: ["127.0.0.1:4223:4222"]
    volumes: ["./cluster:/etc/nats:ro", "nats-1:/data"]
  nats-2:
    <<: *nats
    environment: {NATS_NAME: nats-2}
    ports: ["127.0.0.1:4224:4222"]
    volumes: ["./cluster:/etc/nats:ro", "nats-2:/data"]

  coordinator:
    <<: *errand
    command: [coordinator]
    scale: 2
    environment:
      <<: [*errand-environment, *model]
    volumes: ["./cluster/coordinator.toml:/etc/errand/config.toml:ro"]

  worker:
    <<: *errand
    command: [worker, --pool=default, --concurrency=64]
    scale: 2
    environment:
      <<: [*errand-environment, *model]
    volumes: ["./cluster/worker.toml:/etc/errand/config.toml:ro"]

  toolhost:
    <<: *errand
    command: [toolhost, --dir=/workspace, --uploads, "--workspace=${WORKSPACE_NAME:?}"]
    # A toolhost is known by its host name and folder, so a new container must keep the name.
    hostname: toolhost
    environment:
      <<: *errand-environment
    tmpfs: ["/tmp:exec"]
    # The state folder holds what was trusted and what is always allowed.
    volumes: ["${WORKSPACE_DIR:?}:/workspace", "toolhost:/state", "./cluster/toolhost.toml:/etc/errand/config.toml:ro"]

volumes:
  nats-0:
  nats-1:
  nats-2:
  toolhost:
