# A trial on one machine: a coordinator, and three sites that run a study on generated tables.
#   docker compose -f deploy/compose.yaml up --build
#   docker compose -f deploy/compose.yaml cp oslo:/work/result .
# A shared volume hands over the invites. Between institutions, people do that.
name: fedpca

x-hardened: &hardened
  image: fedpca
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-site: &site
  <<: *hardened
  pull_policy: never
  depends_on:
    coordinator: {condition: service_healthy}
  restart: "on-failure:5"

services:
  coordinator:
    <<: *hardened
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [sh, /trial.sh, coordinator]
    restart: unless-stopped
    healthcheck:
      test: [CMD, fedpca-coordinator, health]
      interval: 10s
      timeout: 10s
      start_period: 30s
    volumes: ["./trial.sh:/trial.sh:ro", "coordinator:/var/lib/fedpca", "invites:/work"]
    environment: {INVITES: /work}
  oslo:
    <<: *site
    command: [sh, /trial.sh, oslo]
    volumes: ["./trial.sh:/trial.sh:ro", "oslo:/var/lib/fedpca", "oslo-work:/work", "invites:/invites:ro"]
  lyon:
    <<: *site
    command: [sh, /trial.sh, lyon]
    volumes: ["./trial.sh:/trial.sh:ro", "lyon:/var/lib/fedpca", "lyon-work:/work", "invites:/invites:ro"]
  porto:
    <<: *site
    command: [sh, /trial.sh, porto]
    volumes: ["./trial.sh:/trial.sh:ro", "porto:/var/lib/fedpca", "porto-work:/work", "invites:/invites:ro"]

volumes:
  coordinator:
  invites:
  oslo:
  oslo-work:
  lyon:
  lyon-work:
  porto:
  porto-work:
