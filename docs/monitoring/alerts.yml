# Alert rules for Prometheus. Test them with `promtool test rules alerts.test.yml`.

groups:
  - name: tokenwell
    rules:
      - alert: TokenwellOutage
        expr: tokenwell_outage == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach the Redis of fleet {{ $labels.fleet }}"
          description: "Its quotas follow their onOutage rule, so limits are not fleet-wide."

      - alert: TokenwellRedisErrors
        expr: |
          sum by (job, instance, fleet) (rate(tokenwell_redis_errors_total[5m]))
          / (sum by (job, instance, fleet) (rate(tokenwell_redis_errors_total[5m]))
            + sum by (job, instance, fleet) (rate(tokenwell_redis_latency_seconds_count[5m])))
          > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over 1% of the calls from {{ $labels.instance }} to the Redis of fleet {{ $labels.fleet }} fail"
          description: "Look at the network and the load on Redis, or raise redisTimeout."

      - alert: TokenwellRedisSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, fleet, le) (rate(tokenwell_redis_latency_seconds_bucket[5m])))
          > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over 1% of the calls from {{ $labels.instance }} to the Redis of fleet {{ $labels.fleet }} take over 50 ms"
          description: "That is half of the default redisTimeout. A busy event loop counts too, which thread: true avoids."

      - alert: TokenwellDegradedDecisions
        expr: |
          sum by (job, limit) (rate(tokenwell_degraded_decisions_total[5m]))
          / (sum by (job, limit) (rate(tokenwell_allowed_requests_total[5m]))
            + sum by (job, limit) (rate(rate_limited_requests_total[5m])))
          > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Over 1% of the decisions of {{ $labels.limit }} are made without Redis"
          description: "With no outage, a node is too busy to get its calls to Redis in time."

      - alert: TokenwellRefusingMost
        expr: |
          sum by (job, limit) (rate(rate_limited_requests_total[5m]))
          / (sum by (job, limit) (rate(tokenwell_allowed_requests_total[5m]))
            + sum by (job, limit) (rate(rate_limited_requests_total[5m])))
          > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.limit }} refuses most calls"
          description: "Either a client is flooding it, or the limit is too low."

      - alert: TokenwellKeysNearlyFull
        expr: tokenwell_keys_in_use / tokenwell_max_keys > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.limit }} on {{ $labels.instance }} has over 90% of its maxKeys in use"
          description: "Past maxKeys it may evict buckets or refuse new keys. Raise maxKeys."

      - alert: TokenwellNoRoom
        expr: sum by (job, limit) (rate(tokenwell_no_room_total[5m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.limit }} refuses calls for want of room"
          description: "These callers are within their limit. Raise maxKeys or, for a quota, look for an overloaded node."

      - alert: TokenwellLeasesWasted
        expr: |
          sum by (job, limit) (rate(tokenwell_expired_tokens_total[5m]))
          / sum by (job, limit) (rate(tokenwell_leased_tokens_total[5m]))
          > 0.25
          and sum by (job, limit) (rate(rate_limited_requests_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.limit }} refuses calls while over a quarter of its leased tokens expire"
          description: "Its traffic is too uneven for leases. With lease: 0, take asks Redis for every decision."
