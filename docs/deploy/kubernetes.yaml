# A sidecar, for Kubernetes 1.29 or later. It starts before the application, and stops after it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tokenwell
data:
  tokenwell.yaml: |
    limits:
      api: { rate: 100, per: 1m, burst: 20 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 3
  selector:
    matchLabels: { app: app }
  template:
    metadata:
      labels: { app: app }
    spec:
      initContainers:
        - name: tokenwell
          image: tokenwell # Built from the Dockerfile beside this file.
          restartPolicy: Always
          # On the pod's loopback, which only the application shares. For Prometheus to scrape it, add --host 0.0.0.0
          # and a NetworkPolicy.
          args: [daemon, --threads, "1"]
          env:
            - name: TOKENWELL_REDIS_URL
              valueFrom:
                secretKeyRef: { name: tokenwell, key: redis-url }
          volumeMounts:
            # No subPath, which would never be updated.
            - { name: tokenwell, mountPath: /etc/tokenwell, readOnly: true }
          # The kubelet's own HTTP probes cannot reach loopback.
          startupProbe:
            exec:
              command: [node, -e, "fetch('http://127.0.0.1:7380/readyz').then((r) => process.exit(+!r.ok))"]
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            exec:
              command: [node, -e, "fetch('http://127.0.0.1:7380/healthz').then((r) => process.exit(+!r.ok))"]
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      containers:
        - name: app
          image: app
          env:
            - { name: TOKENWELL_URL, value: "http://127.0.0.1:7380" }
      volumes:
        - name: tokenwell
          configMap: { name: tokenwell }
