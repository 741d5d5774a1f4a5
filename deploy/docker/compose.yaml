# Three servers with confirmed holds, and three Sentinels. docs/install.md explains it.
name: dlock

x-node: &node
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
    args:
      BASE: ${DLOCK_BASE:-redis:8}
  entrypoint: ["dlock-node"]
  # The owner of /data in the official Redis and Valkey images.
  user: "999:999"
  restart: unless-stopped

# The addresses are fixed, because the name of a stopped container does not resolve.
services:
  server-1:
    <<: *node
    command: ["/usr/local/share/dlock/server.conf"]
    volumes: ["server-1:/data"]
    networks:
      locks:
        ipv4_address: 172.28.79.11
  server-2:
    <<: *node
    command: ["/usr/local/share/dlock/server.conf", "replicaof 172.28.79.11 6379"]
    volumes: ["server-2:/data"]
    networks:
      locks:
        ipv4_address: 172.28.79.12
  server-3:
    <<: *node
    command: ["/usr/local/share/dlock/server.conf", "replicaof 172.28.79.11 6379"]
    volumes: ["server-3:/data"]
    networks:
      locks:
        ipv4_address: 172.28.79.13
  sentinel-1:
    <<: *node
    command: ["/usr/local/share/dlock/sentinel.conf"]
    volumes: ["sentinel-1:/data"]
    networks:
      locks:
        ipv4_address: 172.28.79.21
  sentinel-2:
    <<: *node
    command: ["/usr/local/share/dlock/sentinel.conf"]
    volumes: ["sentinel-2:/data"]
    networks:
      locks:
        ipv4_address: 172.28.79.22
  sentinel-3:
    <<: *node
    command: ["/usr/local/share/dlock/sentinel.conf"]
    volumes: ["sentinel-3:/data"]
    networks:
      locks:
        ipv4_address: 172.28.79.23

networks:
  locks:
    ipam:
      config:
        - subnet: 172.28.79.0/24
          # Other containers get these addresses, so none takes that of a stopped node.
          ip_range: 172.28.79.128/25

volumes:
  server-1:
  server-2:
  server-3:
  sentinel-1:
  sentinel-2:
  sentinel-3:
