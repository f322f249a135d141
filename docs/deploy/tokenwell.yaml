# yaml-language-server: $schema=./tokenwell.schema.json
limits:
  api:
    rate: 100
    per: 1m
    burst: 20
  login:
    algorithm: sliding-log
    limit: 5
    per: 15m
    whenFull: refuse
    onOutage: deny
