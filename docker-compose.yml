# A fleet on one machine: a front end and two workers, on S3 and Temporal.
# docs/deployment.md says how to make the .env file that holds its secrets.
name: graphkeep

x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: graphkeep
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?make a .env file as docs/deployment.md shows}

x-graphkeep-environment: &graphkeep-environment
  <<: *s3-credentials
  AWS_ENDPOINT_URL_S3: http://s3:8333
  AWS_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  TEMPORAL_NAMESPACE: graphkeep
  GRAPHKEEP_LOG_FORMAT: json

x-graphkeep: &graphkeep
  build: .
  environment: *graphkeep-environment
  read_only: true
  # Sorts and loads spill here, so each container gets a volume on disk. A tmpfs would count against its memory.
  volumes: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 45s
  depends_on:
    cluster-setup: {condition: service_completed_successfully}
    namespace-setup: {condition: service_completed_successfully}

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 30

services:
  front:
    <<: *graphkeep
    command: [serve, --root, "s3://graphs/root", --temporal, "temporal:7233", --no-worker, --bind, "0.0.0.0:8080"]
    environment:
      <<: *graphkeep-environment
      GRAPHKEEP_OPERATION_ROUTES: "true"
      GRAPHKEEP_SERVER_BEARER_TOKENS_JSON: '{"operator": "${OPERATOR_TOKEN:?make a .env file as docs/deployment.md shows}"}'
      GRAPHKEEP_COORDINATION_DATABASE_URL: postgres://graphkeep:${POSTGRES_PASSWORD}@postgres/graphkeep?sslmode=disable
      GRAPHKEEP_COORDINATION_KEY: ${COORDINATION_KEY:?make a .env file as docs/deployment.md shows}
    ports: ["127.0.0.1:8080:8080"]

  worker:
    <<: *graphkeep
    command: [worker, --root, "s3://graphs/root", --temporal, "temporal:7233", --bind, "0.0.0.0:8080"]
    deploy: {replicas: 2}

  # Creates the root from the cluster file, or brings it up to date. It never deletes a graph.
  cluster-setup:
    <<: *graphkeep
    command: [cluster, apply, --target, "s3://graphs/root", --config, /cluster/cluster.yaml]
    volumes: [/tmp, "${CLUSTER_DIR:-./docs/examples/people}:/cluster:ro"]
    restart: on-failure:10
    healthcheck: {disable: true}
    depends_on:
      bucket-setup: {condition: service_completed_successfully}

  s3:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 port asks for credentials, so only it listens beyond the container.
    command: [server, -ip=127.0.0.1, -ip.bind=127.0.0.1, -master.telemetry=false, -master.volumePreallocate=false, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0]
    environment: *s3-credentials
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]
    restart: unless-stopped
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  bucket-setup:
    image: chrislusf/seaweedfs:4.18
    network_mode: service:s3
    entrypoint: [sh, -ec]
    command:
      - |
        ask() { echo "$$1" | weed shell -master=127.0.0.1:9333; }
        ask s3.bucket.list | grep -qw graphs || ask 's3.bucket.create -name graphs'
    restart: on-failure:10
    depends_on:
      s3: {condition: service_healthy}

  postgres:
    image: postgres:16.16
    environment:
      POSTGRES_USER: graphkeep
      POSTGRES_PASSWORD: &postgres-password ${POSTGRES_PASSWORD:?make a .env file as docs/deployment.md shows}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, --host=127.0.0.1, --username=graphkeep]

  schema-setup:
    image: temporalio/admin-tools:1.31.0
    environment:
      SQL_PASSWORD: *postgres-password
    entrypoint: [sh, -ec]
    command:
      - |
        sql() { temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u graphkeep --db "$$@"; }
        prepare() {
          sql "$$1" create
          sql "$$1" setup-schema -v 0.0
          sql "$$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: graphkeep
      POSTGRES_PWD: *postgres-password
      BIND_ON_IP: 0.0.0.0
      # The server wants a file of dynamic settings, and none is changed.
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
      TEMPORAL_VERSION_CHECK_DISABLED: "1"
    configs: [{source: temporal-dynamic, target: /etc/temporal/dynamic.yaml}]
    ports: ["127.0.0.1:7233:7233"]
    restart: unless-stopped
    healthcheck:
      <<: *probe
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      schema-setup: {condition: service_completed_successfully}

  namespace-setup:
    image: temporalio/admin-tools:1.31.0
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [sh, -ec]
    command:
      - |
        temporal operator namespace describe --namespace graphkeep ||
          temporal operator namespace create --namespace graphkeep --retention 720h
    restart: on-failure:10
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: graphkeep
    ports: ["127.0.0.1:8233:8080"]
    restart: unless-stopped
    depends_on:
      namespace-setup: {condition: service_completed_successfully}

configs:
  temporal-dynamic:
    content: "{}"

volumes:
  postgres:
  s3:
