# A whole cluster on one machine. Copy .env.example to .env, then:
#   docker compose up --detach --scale worker=4
# For commands, checks and campaigns, see compose.sandbox.yaml.
name: errand

x-nats: &nats
  image: docker.io/library/nats:2.15-alpine
  command: [nats-server, --config, /etc/nats/cluster.conf]
  restart: unless-stopped
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 10s
    start_period: 30s

x-nats-environment: &nats-environment
  NATS_STORE: /data
  NATS_ROUTES: >-
    ["nats://route:${NATS_ROUTE_PASSWORD:?}@nats-0:6222",
    "nats://route:${NATS_ROUTE_PASSWORD:?}@nats-1:6222",
    "nats://route:${NATS_ROUTE_PASSWORD:?}@nats-2:6222"]
  NATS_ROUTE_PASSWORD: ${NATS_ROUTE_PASSWORD:?}
  NATS_COORDINATOR_PASSWORD: ${NATS_COORDINATOR_PASSWORD:?}
  NATS_TOOLHOST_PASSWORD: ${NATS_TOOLHOST_PASSWORD:?}
  NATS_WORKER_PASSWORD: ${NATS_WORKER_PASSWORD:?}
  NATS_DEVELOPER_PASSWORD: ${NATS_DEVELOPER_PASSWORD:?}
  NATS_REVIEWER_PASSWORD: ${NATS_REVIEWER_PASSWORD:?}
  NATS_OBSERVER_PASSWORD: ${NATS_OBSERVER_PASSWORD:?}
  NATS_ADMIN_PASSWORD: ${NATS_ADMIN_PASSWORD:?}

# Roles wait for NATS and for each other, so none has depends_on.
x-errand: &errand
  image: localhost/errand
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  # Long enough to finish a model call. Cut short, that one call is repeated.
  stop_grace_period: 5m

x-errand-environment: &errand-environment
  NATS_URL: nats://nats-0:4222,nats://nats-1:4222,nats://nats-2:4222
  ERRAND_METRICS_ADDR: ":9090"

x-model: &model
  ERRAND_MODEL: ${ERRAND_MODEL:?}
  # Passed on only if they are set.
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
  ANTHROPIC_API_KEY:

services:
  # The ports are on loopback because TLS is off.
  nats-0:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-0}
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["./nats:/etc/nats:ro", "nats-0:/data"]
  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-1}
    ports: ["127.0.0.1:4223:4222"]
    volumes: ["./nats:/etc/nats:ro", "nats-1:/data"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-2}
    ports: ["127.0.0.1:4224:4222"]
    volumes: ["./nats:/etc/nats:ro", "nats-2:/data"]

  coordinator:
    <<: *errand
    command: [coordinator, --replicas=3]
    scale: 2
    environment:
      <<: [*errand-environment, *model]
      NATS_USER: coordinator
      NATS_PASSWORD: ${NATS_COORDINATOR_PASSWORD:?}

  worker:
    <<: *errand
    command: [worker, --pool=default, --concurrency=64]
    scale: 2
    environment:
      <<: [*errand-environment, *model]
      NATS_USER: worker
      NATS_PASSWORD: ${NATS_WORKER_PASSWORD:?}

  toolhost:
    <<: *errand
    command: [toolhost, --replicas=3, --dir=/workspace, "--workspace=${WORKSPACE_NAME:?}"]
    # A toolhost is known by its host name and folder, so a new container must keep the name.
    hostname: toolhost
    user: ${WORKSPACE_OWNER:?}
    environment:
      <<: *errand-environment
      ERRAND_CONFIG: /etc/errand/toolhost.toml
      NATS_USER: toolhost
      NATS_PASSWORD: ${NATS_TOOLHOST_PASSWORD:?}
    tmpfs: ["/tmp:exec"]
    # The state folder holds what was trusted and what is always allowed.
    volumes: ["${WORKSPACE_DIR:?}:/workspace", "toolhost:/state", "./toolhost.toml:/etc/errand/toolhost.toml:ro"]

volumes:
  nats-0:
  nats-1:
  nats-2:
  toolhost:
