# Two workers serve, and the third learns. Dask takes its memory limit from the container's.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 3
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: streamrec
          command:
            - dask
            - worker
            - tcp://scheduler:8786
            - --host=$(POD_IP)
            - --nthreads=2
            - --no-dashboard
            - --dashboard-address=0.0.0.0:8790
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          envFrom:
            - secretRef: {name: secrets}
          readinessProbe:
            httpGet: {path: /health, port: 8790}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /health, port: 8790}
            timeoutSeconds: 10
            failureThreshold: 12
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
