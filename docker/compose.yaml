# docker compose -f docker/compose.yaml up --build
name: molscatter

x-container: &container
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: cpu
  entrypoint: [sh, -ec]
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *container
    command:
      - |
        test -s /prefect/password || echo "admin:$$(head -c 24 /dev/urandom | base64)" > /prefect/password
        export PREFECT_SERVER_API_AUTH_STRING="$$(cat /prefect/password)"
        exec prefect server start --host 0.0.0.0
    environment:
      PREFECT_HOME: /prefect
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /prefect/ui
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/prefect"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 10s
      start_period: 2m

  worker:
    <<: *container
    hostname: worker # it names the deployment, which should outlive the container
    command:
      - |
        export PREFECT_API_AUTH_STRING="$$(cat /prefect/password)"
        exec molscatter serve /recipe.toml --store /data/store
    environment:
      PREFECT_API_URL: http://server:4200/api
    volumes: ["prefect:/prefect:ro", "data:/data", "./recipe.toml:/recipe.toml:ro"]
    depends_on:
      server:
        condition: service_healthy

volumes:
  prefect:
  data:
