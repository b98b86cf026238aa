# One writer at a time: the old pod stops before the new one starts.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: watcher
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: watcher}
  template:
    metadata:
      labels: {app: watcher}
    spec:
      containers:
        - name: streamrec
          command:
            - streamrec
            - watch
            - /shop/streamrec.toml
            - --scheduler=tcp://scheduler:8786
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
          envFrom:
            - secretRef: {name: secrets}
          ports:
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /metrics, port: 9464}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /metrics, port: 9464}
            timeoutSeconds: 10
            failureThreshold: 12
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
