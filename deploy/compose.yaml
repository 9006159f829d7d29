# Written by `hashmesh deploy compose`. Keep changes of your own in compose.override.yaml.
name: hashmesh
x-hashmesh:
  vertices: [v0, v1, v2, v3]
  revision: 0
x-server: &server1
  image: localhost/hashmesh:dev
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 15s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  healthcheck:
    test: [CMD, hashmesh-healthy, '127.0.0.1:8081']
    interval: 5s
    timeout: 10s
    start_period: 10m
services:
  coordinator:
    <<: *server1
    environment:
      TOPOLOGY: |
        vertices:
          v0: v0:50051
          v1: v1:50051
          v2: v2:50051
          v3: v3:50051
        edges:
        - [v0, v1]
        - [v0, v3]
        - [v1, v2]
        - [v2, v3]
        revision: 4
    entrypoint: [sh, -c, printenv TOPOLOGY >/tmp/topology.yaml && exec hashmesh "$$@", sh]
    command: [coordinator, --topology=/tmp/topology.yaml, '--listen=0.0.0.0:50050', '--health-listen=127.0.0.1:8081',
      --insecure]
    networks: [mesh, outside]
    ports: ['127.0.0.1:${HASHMESH_PORT:-50050}:50050']
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: [BASE_IMAGE]
  v0:
    <<: *server1
    command: [vertex, --name=v0, --data-dir=/data/vertex, --shared, --threads=1, '--listen=0.0.0.0:50051', '--health-listen=127.0.0.1:8081',
      --insecure]
    volumes: ['v0:/data']
    networks: [mesh]
  v1:
    <<: *server1
    command: [vertex, --name=v1, --data-dir=/data/vertex, --shared, --threads=1, '--listen=0.0.0.0:50051', '--health-listen=127.0.0.1:8081',
      --insecure]
    volumes: ['v1:/data']
    networks: [mesh]
  v2:
    <<: *server1
    command: [vertex, --name=v2, --data-dir=/data/vertex, --shared, --threads=1, '--listen=0.0.0.0:50051', '--health-listen=127.0.0.1:8081',
      --insecure]
    volumes: ['v2:/data']
    networks: [mesh]
  v3:
    <<: *server1
    command: [vertex, --name=v3, --data-dir=/data/vertex, --shared, --threads=1, '--listen=0.0.0.0:50051', '--health-listen=127.0.0.1:8081',
      --insecure]
    volumes: ['v3:/data']
    networks: [mesh]
networks:
  mesh: {internal: true}
  outside: {}
volumes:
  v0: {}
  v1: {}
  v2: {}
  v3: {}
