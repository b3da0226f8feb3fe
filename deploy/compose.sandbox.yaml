# Adds commands, checks and campaigns:
#   docker compose -f compose.yaml -f compose.sandbox.yaml up --detach
# Their sandbox is made of user namespaces, which a container may use only with these options.

x-sandbox: &sandbox [seccomp=unconfined, apparmor=unconfined, "${UNMASK:-systempaths=unconfined}"]

services:
  toolhost:
    security_opt: *sandbox

  # Checks repositories out for campaigns, and publishes them. It keeps nothing, so there may be any number.
  repositories:
    image: localhost/errand
    command: [toolhost, "--repos=${REPOSITORIES:?}", --concurrency=16]
    restart: unless-stopped
    user: ${WORKSPACE_OWNER:?}
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: *sandbox
    environment:
      NATS_URL: tls://nats-0:4222,tls://nats-1:4222,tls://nats-2:4222
      ERRAND_METRICS_ADDR: ":9090"
      ERRAND_CONFIG: /etc/errand/toolhost.toml
      GITHUB_TOKEN: ${GITHUB_TOKEN:-}
    tmpfs: ["/tmp:exec"]
    volumes: ["/state", "./cluster/toolhost.toml:/etc/errand/toolhost.toml:ro"]
