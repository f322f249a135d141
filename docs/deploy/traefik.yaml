# For Traefik's file provider. Requests pass the limit `api`, and go on to the application on port 3000.
http:
  middlewares:
    tokenwell:
      forwardAuth:
        address: http://127.0.0.1:7380/v1/auth/api
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [tokenwell]
      service: app
  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
