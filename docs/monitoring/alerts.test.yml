# Each alert fires for a case just past its threshold, not for one just within it, and not before its time.

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: TokenwellOutage
    interval: 1m
    input_series:
      - series: 'tokenwell_outage{job="app", instance="a", fleet="bad"}'
        values: 1x30
      - series: 'tokenwell_outage{job="app", instance="a", fleet="good"}'
        values: 0x19 1 0x10
    alert_rule_test:
      - eval_time: 0m
        alertname: TokenwellOutage
        exp_alerts: []
      - eval_time: 20m
        alertname: TokenwellOutage
        exp_alerts:
          - exp_labels: { severity: critical, job: app, instance: a, fleet: bad }
            exp_annotations:
              summary: "a cannot reach the Redis of fleet bad"
              description: "Its quotas follow their onOutage rule, so limits are not fleet-wide."

  - name: TokenwellRedisErrors
    interval: 1m
    input_series:
      - series: 'tokenwell_redis_errors_total{job="app", instance="a", fleet="bad"}'
        values: 0+11x30
      - series: 'tokenwell_redis_latency_seconds_count{job="app", instance="a", fleet="bad"}'
        values: 0+989x30
      - series: 'tokenwell_redis_errors_total{job="app", instance="a", fleet="good"}'
        values: 0+9x30
      - series: 'tokenwell_redis_latency_seconds_count{job="app", instance="a", fleet="good"}'
        values: 0+991x30
    alert_rule_test:
      - eval_time: 10m
        alertname: TokenwellRedisErrors
        exp_alerts: []
      - eval_time: 20m
        alertname: TokenwellRedisErrors
        exp_alerts:
          - exp_labels: { severity: warning, job: app, instance: a, fleet: bad }
            exp_annotations:
              summary: "Over 1% of the calls from a to the Redis of fleet bad fail"
              description: "Look at the network and the load on Redis, or raise redisTimeout."

  - name: TokenwellRedisSlow
    interval: 1m
    input_series:
      - series: 'tokenwell_redis_latency_seconds_bucket{job="app", instance="a", fleet="bad", le="0.05"}'
        values: 0+989x30
      - series: 'tokenwell_redis_latency_seconds_bucket{job="app", instance="a", fleet="bad", le="0.1"}'
        values: 0+1000x30
      - series: 'tokenwell_redis_latency_seconds_bucket{job="app", instance="a", fleet="bad", le="+Inf"}'
        values: 0+1000x30
      - series: 'tokenwell_redis_latency_seconds_bucket{job="app", instance="a", fleet="good", le="0.05"}'
        values: 0+991x30
      - series: 'tokenwell_redis_latency_seconds_bucket{job="app", instance="a", fleet="good", le="0.1"}'
        values: 0+1000x30
      - series: 'tokenwell_redis_latency_seconds_bucket{job="app", instance="a", fleet="good", le="+Inf"}'
        values: 0+1000x30
    alert_rule_test:
      - eval_time: 10m
        alertname: TokenwellRedisSlow
        exp_alerts: []
      - eval_time: 20m
        alertname: TokenwellRedisSlow
        exp_alerts:
          - exp_labels: { severity: warning, job: app, instance: a, fleet: bad }
            exp_annotations:
              summary: "Over 1% of the calls from a to the Redis of fleet bad take over 50 ms"
              description: "That is half of the default redisTimeout. A busy event loop counts too, which thread: true avoids."

  - name: TokenwellDegradedDecisions
    interval: 1m
    input_series:
      - series: 'tokenwell_degraded_decisions_total{job="app", instance="a", limit="bad"}'
        values: 0+11x30
      - series: 'tokenwell_allowed_requests_total{job="app", instance="a", limit="bad"}'
        values: 0+600x30
      - series: 'rate_limited_requests_total{job="app", instance="a", limit="bad"}'
        values: 0+400x30
      - series: 'tokenwell_degraded_decisions_total{job="app", instance="a", limit="good"}'
        values: 0+9x30
      - series: 'tokenwell_allowed_requests_total{job="app", instance="a", limit="good"}'
        values: 0+600x30
      - series: 'rate_limited_requests_total{job="app", instance="a", limit="good"}'
        values: 0+400x30
    alert_rule_test:
      - eval_time: 5m
        alertname: TokenwellDegradedDecisions
        exp_alerts: []
      - eval_time: 20m
        alertname: TokenwellDegradedDecisions
        exp_alerts:
          - exp_labels: { severity: warning, job: app, limit: bad }
            exp_annotations:
              summary: "Over 1% of the decisions of bad are made without Redis"
              description: "With no outage, a node is too busy to get its calls to Redis in time."

  - name: TokenwellRefusingMost
    interval: 1m
    input_series:
      - series: 'rate_limited_requests_total{job="app", instance="a", limit="bad"}'
        values: 0+510x30
      - series: 'tokenwell_allowed_requests_total{job="app", instance="a", limit="bad"}'
        values: 0+490x30
      - series: 'rate_limited_requests_total{job="app", instance="a", limit="good"}'
        values: 0+490x30
      - series: 'tokenwell_allowed_requests_total{job="app", instance="a", limit="good"}'
        values: 0+510x30
    alert_rule_test:
      - eval_time: 10m
        alertname: TokenwellRefusingMost
        exp_alerts: []
      - eval_time: 20m
        alertname: TokenwellRefusingMost
        exp_alerts:
          - exp_labels: { severity: warning, job: app, limit: bad }
            exp_annotations:
              summary: "bad refuses most calls"
              description: "Either a client is flooding it, or the limit is too low."

  - name: TokenwellKeysNearlyFull
    interval: 1m
    input_series:
      - series: 'tokenwell_keys_in_use{job="app", instance="a", limit="bad"}'
        values: 910x30
      - series: 'tokenwell_max_keys{job="app", instance="a", limit="bad"}'
        values: 1000x30
      - series: 'tokenwell_keys_in_use{job="app", instance="a", limit="good"}'
        values: 890x30
      - series: 'tokenwell_max_keys{job="app", instance="a", limit="good"}'
        values: 1000x30
    alert_rule_test:
      - eval_time: 9m
        alertname: TokenwellKeysNearlyFull
        exp_alerts: []
      - eval_time: 20m
        alertname: TokenwellKeysNearlyFull
        exp_alerts:
          - exp_labels: { severity: warning, job: app, instance: a, limit: bad }
            exp_annotations:
              summary: "bad on a has over 90% of its maxKeys in use"
              description: "Past maxKeys it may evict buckets or refuse new keys. Raise maxKeys."

  - name: TokenwellNoRoom
    interval: 1m
    input_series:
      - series: 'tokenwell_no_room_total{job="app", instance="a", limit="bad"}'
        values: 0+1x30
      - series: 'tokenwell_no_room_total{job="app", instance="a", limit="good"}'
        values: 7x30
    alert_rule_test:
      - eval_time: 5m
        alertname: TokenwellNoRoom
        exp_alerts: []
      - eval_time: 20m
        alertname: TokenwellNoRoom
        exp_alerts:
          - exp_labels: { severity: critical, job: app, limit: bad }
            exp_annotations:
              summary: "bad refuses calls for want of room"
              description: "These callers are within their limit. Raise maxKeys or, for a quota, look for an overloaded node."

  - name: TokenwellLeasesWasted
    interval: 1m
    input_series:
      - series: 'tokenwell_expired_tokens_total{job="app", instance="a", limit="bad"}'
        values: 0+260x30
      - series: 'tokenwell_leased_tokens_total{job="app", instance="a", limit="bad"}'
        values: 0+1000x30
      - series: 'rate_limited_requests_total{job="app", instance="a", limit="bad"}'
        values: 0+1x30
      - series: 'tokenwell_expired_tokens_total{job="app", instance="a", limit="good"}'
        values: 0+240x30
      - series: 'tokenwell_leased_tokens_total{job="app", instance="a", limit="good"}'
        values: 0+1000x30
      - series: 'rate_limited_requests_total{job="app", instance="a", limit="good"}'
        values: 0+1x30
      - series: 'tokenwell_expired_tokens_total{job="app", instance="a", limit="roomy"}'
        values: 0+900x30
      - series: 'tokenwell_leased_tokens_total{job="app", instance="a", limit="roomy"}'
        values: 0+1000x30
      - series: 'rate_limited_requests_total{job="app", instance="a", limit="roomy"}'
        values: 0+0x30
    alert_rule_test:
      - eval_time: 15m
        alertname: TokenwellLeasesWasted
        exp_alerts: []
      - eval_time: 20m
        alertname: TokenwellLeasesWasted
        exp_alerts:
          - exp_labels: { severity: warning, job: app, limit: bad }
            exp_annotations:
              summary: "bad refuses calls while over a quarter of its leased tokens expire"
              description: "Its traffic is too uneven for leases. With lease: 0, take asks Redis for every decision."
