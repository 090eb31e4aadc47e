# Three workers of deploy/totals.toml. They find each other through Kafka, so they need no service and no volume that lasts.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: totals
spec:
  replicas: 3
  # A worker with a changed job is refused while the others run. For a module or a config, use `wasmill swap`.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: totals
  template:
    metadata:
      labels:
        app: totals
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9100"
    spec:
      # A worker takes up to 30 s to commit its tasks and hand them over.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
      containers:
        - name: worker
          image: totals:1
          args: [run, /job/totals.toml, --state-dir, /work/state, --listen, "0.0.0.0:9100", --log-format, json]
          env:
            - { name: BROKERS, value: "kafka:9092" }
            - { name: STORE, value: "s3://checkpoints/totals" }
            - { name: WASMILL_CACHE, value: /work/cache }
          envFrom:
            # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION.
            - secretRef: { name: totals-store }
          ports:
            - { name: control, containerPort: 9100 }
          # It listens once its modules are compiled and it has read the control topic.
          startupProbe:
            httpGet: { path: /healthz, port: control }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: control }
          readinessProbe:
            httpGet: { path: /readyz, port: control }
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: work, mountPath: /work }
      volumes:
        - { name: work, emptyDir: {} }
