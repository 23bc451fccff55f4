# The whole pipeline on one machine, reachable only from that machine. See docs/operations/deployment.md.
name: wastewatch

x-wastewatch: &wastewatch
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file:
    - path: .env
      required: false
  environment: &environment
    WASTEWATCH_KAFKA: kafka:19092
    WASTEWATCH_CLICKHOUSE_URL: http://wastewatch@clickhouse:8123/wastewatch
    WASTEWATCH_CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:-wastewatch}
  depends_on:
    kafka:
      condition: service_healthy
    clickhouse:
      condition: service_healthy

# With lag, `wastewatch health` watches for up to a minute before it answers.
x-advancing: &advancing
  interval: 30s
  timeout: 90s
  retries: 2
  start_period: 30s

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A topic that a producer made by accident would lack its partitions, retention and LogAppendTime.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 20s
      timeout: 20s
      retries: 5
      start_period: 60s

  clickhouse:
    image: clickhouse/clickhouse-server:26.11
    restart: unless-stopped
    ports:
      - 127.0.0.1:8123:8123
    environment:
      CLICKHOUSE_USER: wastewatch
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:-wastewatch}
    ulimits:
      nofile: 262144
    volumes:
      - clickhouse:/var/lib/clickhouse
    healthcheck:
      test: [CMD-SHELL, 'clickhouse-client --user wastewatch --password "$$CLICKHOUSE_PASSWORD" --query "SELECT 1"']
      interval: 10s
      timeout: 10s
      retries: 5
      start_period: 60s

  worker:
    <<: *wastewatch
    command: [wastewatch, worker]
    healthcheck:
      <<: *advancing
      test: [CMD, wastewatch, health, worker]

  sink:
    <<: *wastewatch
    command: [wastewatch, sink]
    healthcheck:
      <<: *advancing
      test: [CMD, wastewatch, health, sink]

  serve:
    <<: *wastewatch
    # In a container it cannot listen on loopback, and so needs a token. Unless WASTEWATCH_TOKENS is set, the first
    # start makes one for the project `default`: `docker compose exec serve cat token`.
    command:
      - sh
      - -ec
      - |
        if [ -z "$$WASTEWATCH_TOKENS" ]; then
          [ -s token ] || python -c 'from wastewatch.web.tokens import new_secret; print(new_secret())' > token
          export WASTEWATCH_TOKENS="default:read-write:$$(tr -d '\n' < token | sha256sum | cut -c 1-64)"
          echo 'To see the token of the project default: docker compose exec serve cat token'
        fi
        exec wastewatch serve
    environment:
      <<: *environment
      WASTEWATCH_HOST: 0.0.0.0
    ports:
      - 127.0.0.1:8484:8484
    volumes:
      - serve:/data
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8484/healthz/serve')"]
      interval: 10s
      timeout: 10s
      retries: 3
      start_period: 30s

volumes:
  kafka:
  clickhouse:
  serve:
