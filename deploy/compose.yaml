# Evals behind Caddy, which gets and renews the certificate. docs/deploying.md has the steps.
name: evals

services:
  evals:
    build: { context: .., dockerfile: deploy/Dockerfile }
    env_file: .env
    environment:
      EVALS_ORIGIN: ${EVALS_ORIGIN:?Copy evals.env.example to .env, and fill it in}
    volumes: ["data:/data", "cache:/home/evals/.cache"]
    init: true
    shm_size: 512m # PostgreSQL's parallel queries need more than Docker's 64 MB.
    stop_grace_period: 2m
    restart: unless-stopped
    logging: { driver: local }

  caddy:
    image: caddy:2
    environment:
      EVALS_ORIGIN: ${EVALS_ORIGIN}
      EVALS_UPSTREAM: evals:8000
    ports: ["80:80", "443:443"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
    restart: unless-stopped
    logging: { driver: local }

volumes:
  data:
  cache:
  certificates:
