# A Dask cluster, the watcher and the API on one machine. SHOP is the folder that holds streamrec.toml,
# the logs and the store; OWNER is a user who may write to it.
#   SHOP=~/shop OWNER=$(id -u):$(id -g) STREAMREC_API_KEY=... docker compose -f deploy/compose.yaml up -d
name: streamrec

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  user: ${OWNER:-10001:10001}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-job: &job
  <<: *node
  depends_on: [scheduler]
  volumes:
    - "${SHOP:?set SHOP to the folder that holds streamrec.toml}:/shop"
    - /tmp  # on disk: queries copy their files there, which in a tmpfs would count against mem_limit

# Each is passed on from the shell if it is set. Add any other variable that a database's address names.
x-passwords: &passwords
  PGPASSWORD:
  SHOP_PASSWORD:
  STREAMREC_KAFKA_PASSWORD:

services:
  # Whoever reaches port 8786 can run any code on the workers, so only the dashboard is published.
  scheduler:
    <<: *node
    tmpfs: [/tmp]
    command: dask scheduler --host 0.0.0.0 --port 8786 --dashboard-address 0.0.0.0:8787
    environment:
      DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING: "False"  # keeps tasks off the workers that serve
    ports: ["127.0.0.1:8787:8787"]

  # Two workers serve, and the third learns. Left to itself, Dask would give each its threads' share of
  # the host's memory, which is little on a host with many cores.
  worker:
    <<: *job
    command: >-
      dask worker tcp://scheduler:8786 --host 0.0.0.0 --nthreads 2 --memory-limit ${WORKER_MEMORY:-4g}
      --no-dashboard --dashboard-address 127.0.0.1:0
    environment: *passwords
    mem_limit: ${WORKER_MEMORY:-4g}
    deploy:
      replicas: 3

  watcher:
    <<: *job
    command: >-
      streamrec watch /shop/streamrec.toml --scheduler tcp://scheduler:8786
      --metrics-host 0.0.0.0 --metrics-port 9464
    environment: *passwords
    ports: ["127.0.0.1:9464:9464"]

  api:
    <<: *job
    command: >-
      streamrec serve /shop/streamrec.toml --scheduler tcp://scheduler:8786
      --host 0.0.0.0 --port 8000 --replicas 2 --wait
    environment:
      STREAMREC_API_KEY: ${STREAMREC_API_KEY:?set STREAMREC_API_KEY to a long random key}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 5m
