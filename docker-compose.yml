# nginx, two gateways, two workers and Redis. docs/operations.md explains the variables, which go in .env.
name: threadwire

x-threadwire: &threadwire
  build:
    context: .
    dockerfile: deploy/Dockerfile
    additional_contexts:
      agents: ${AGENTS_DIR:-./deploy/agents}
  environment:
    THREADWIRE_REDIS_URL: redis://redis:6379
    THREADWIRE_REDIS_PASSWORD: &password ${REDIS_PASSWORD:?put one in .env, such as the output of openssl rand -hex 32}
    THREADWIRE_LOG_FORMAT: json
    # Not published: only this project's network reaches it.
    THREADWIRE_METRICS_HOST: 0.0.0.0
    THREADWIRE_METRICS_PORT: "9090"
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from http.client import *; c = HTTPConnection("127.0.0.1", 9090); c.request("GET", "/ready"); exit(c.getresponse().status != 200)
    interval: 5s
    timeout: 5s
    start_period: 2m
  depends_on:
    redis:
      condition: service_healthy
  deploy:
    replicas: 2
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: &ulimits
    nofile: {soft: 131072, hard: 131072}
  logging: &logging
    driver: local

services:
  nginx:
    image: nginx:1.28-alpine
    user: nginx
    entrypoint: [nginx, -p, /tmp, -c, /etc/nginx/nginx.conf, -g, daemon off;]
    # Loopback by default, because this is plain HTTP and keys travel over it.
    ports: ["${PUBLISH:-127.0.0.1:8000}:8000"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8000/ready"]
      interval: 5s
      timeout: 5s
    depends_on:
      gateway:
        condition: service_healthy
    stop_grace_period: 10s
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    ulimits: *ulimits
    logging: *logging

  gateway:
    <<: *threadwire
    command: [threadwire, gateway, --host, 0.0.0.0, --port, "8000"]
    env_file:
      - {path: .env, required: false}
    stop_grace_period: 10s
    read_only: true

  worker:
    <<: *threadwire
    command: [threadwire, worker]
    env_file:
      - {path: .env, required: false}
      # Model keys stay out of the image, and away from the gateways.
      - {path: "${AGENTS_DIR:-./deploy/agents}/.env", required: false}
    # THREADWIRE_DRAIN_SECONDS (20), and time to hand back what is left.
    stop_grace_period: 30s

  redis:
    image: redis:7.4-alpine
    user: redis
    command:
      - redis-server
      - --port
      - "6379"
      - --dir
      - /data
      - --requirepass
      - *password
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --save
      - ""
      - --maxmemory
      - ${REDIS_MAXMEMORY:-2gb}
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: *password
    volumes:
      - redis:/data
      - ./deploy/restore.sh:/restore.sh:ro
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s
      timeout: 5s
      start_period: 5m
    stop_grace_period: 30s
    restart: unless-stopped
    cap_drop: [ALL]
    logging: *logging

volumes:
  redis:
