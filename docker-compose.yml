# Wardkey on one machine, behind your own TLS proxy. See docs/guides/deploy.md.
# It needs Docker Engine 25 (for `start_interval`) and Compose 2.24 (for an optional `env_file`).
name: wardkey

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

x-wardkey: &wardkey
  <<: *confined
  build: .
  init: true
  restart: unless-stopped
  env_file: [{ path: wardkey.env, required: false }]
  environment:
    WARDKEY_PRODUCTION: "true"
    WARDKEY_HOSTS: ${WARDKEY_HOST:-localhost},localhost
    WARDKEY_URL: https://${WARDKEY_HOST:-localhost}
    WARDKEY_HOME: /var/lib/wardkey
    WARDKEY_KEYS: /var/lib/wardkey-keys
    DATABASE_URL_FILE: /secrets/wardkey/database-url
    REDIS_URL_FILE: /secrets/wardkey/redis-url
    WARDKEY_METRICS_TOKEN_FILE: /secrets/wardkey/metrics-token
  volumes:
    - home:/var/lib/wardkey
    - keys:/var/lib/wardkey-keys
    - wardkey-secrets:/secrets/wardkey:ro
  depends_on:
    init: { condition: service_completed_successfully }

x-probe: &probe
  interval: 60s
  timeout: 30s
  start_period: 60s
  start_interval: 5s

services:
  secrets:
    <<: *confined
    build: .
    command: [make-secrets, /secrets]
    network_mode: none
    volumes:
      - postgres-secrets:/secrets/postgres
      - redis-secrets:/secrets/redis
      - wardkey-secrets:/secrets/wardkey

  postgres:
    <<: *confined
    image: postgres:15
    user: postgres
    restart: unless-stopped
    shm_size: 256m
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    environment:
      POSTGRES_USER: wardkey
      POSTGRES_PASSWORD_FILE: /secrets/postgres/password
    volumes:
      - database:/var/lib/postgresql/data
      - postgres-secrets:/secrets/postgres:ro
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, wardkey]

  # Its messages hold only ids of jobs, and lost ones are sent again, so it stores nothing.
  redis:
    <<: *confined
    image: redis:7
    user: redis
    restart: unless-stopped
    command: [redis-server, /secrets/redis/redis.conf, --save, ""]
    volumes:
      - redis-secrets:/secrets/redis:ro
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, "redis-cli ping | grep -q NOAUTH"]

  init:
    <<: *wardkey
    restart: "no"
    command: [wardkey, init, --name, "${WARDKEY_NAME:-Hospital}"]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_started }

  web:
    <<: *wardkey
    command: [wardkey, run, web, --address, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${WARDKEY_PORT:-8000}:8000"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:8000/health/ready')"]

  worker:
    <<: *wardkey
    command: [wardkey, run, worker]
    healthcheck:
      <<: *probe
      test: [CMD, wardkey, run, worker, --probe]

  trainer:
    <<: *wardkey
    command: [wardkey, run, trainer]
    healthcheck:
      <<: *probe
      test: [CMD, wardkey, run, trainer, --probe]

  # HL7 v2 feeds. Only those with TLS can be reached from outside the container: see docs/guides/connect-a-feed.md.
  listener:
    <<: *wardkey
    command: [wardkey, run, listener, --address, 0.0.0.0]
    ports: ["${WARDKEY_MLLP_ADDRESS:-127.0.0.1}:2575-2584:2575-2584"]
    healthcheck:
      <<: *probe
      test: [CMD, wardkey, run, listener, --probe]

  scheduler:
    <<: *wardkey
    command: [wardkey, run, scheduler]
    healthcheck:
      <<: *probe
      test: [CMD, wardkey, run, scheduler, --probe]

volumes:
  database:
  keys:
  home:
  postgres-secrets:
  redis-secrets:
  wardkey-secrets:
