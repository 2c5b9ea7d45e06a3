# Create services/passwords as mosquitto.conf says, set STREAMCATONI_PASSWORD to the runner's, then:
#   docker compose -f services/compose.yaml up --build
# After editing experiment.toml in place (a file that is replaced stays mounted as it was):
#   docker compose -f services/compose.yaml exec runner sh -c 'kill -HUP 1'
#
# Both containers use the host's network, so the loopback listener of mosquitto.conf is the only one.
services:
  broker:
    image: eclipse-mosquitto:2
    network_mode: host
    restart: unless-stopped
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./mosquitto.acl:/mosquitto/config/mosquitto.acl:ro
      # Writable, so that the image can hand the file to the broker's user.
      - ./passwords:/mosquitto/config/passwords
      - queue:/mosquitto/data

  runner:
    build:
      context: ..
      dockerfile: services/Dockerfile
    network_mode: host
    restart: unless-stopped
    depends_on: [broker]
    stop_grace_period: 30s
    environment:
      STREAMCATONI_PASSWORD: ${STREAMCATONI_PASSWORD:?set it to the password of the login runner}
    volumes:
      - ./experiment.toml:/service/experiment.toml:ro
      - state:/service/state

volumes:
  queue:
  state:
