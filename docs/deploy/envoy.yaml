# For an HTTP connection manager. The cluster `tokenwell` leads to the daemon.
use_remote_address: true
http_filters:
  - name: envoy.filters.http.ext_authz
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
      # Name here, too, any header that a limit takes its key from.
      allowed_headers:
        patterns:
          - exact: x-forwarded-for
      http_service:
        server_uri: { uri: "http://127.0.0.1:7380", cluster: tokenwell, timeout: 0.5s }
        path_prefix: /v1/auth/api
        authorization_response:
          allowed_client_headers_on_success:
            patterns:
              - prefix: ratelimit
  - name: envoy.filters.http.router
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
