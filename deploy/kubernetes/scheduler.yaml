apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: scheduler}
  template:
    metadata:
      labels: {app: scheduler}
    spec:
      containers:
        - name: streamrec
          command: [dask, scheduler, --host=0.0.0.0, --port=8786, "--dashboard-address=0.0.0.0:8787"]
          env:
            # Keeps tasks off the workers that serve.
            - {name: DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING, value: "False"}
          readinessProbe:
            httpGet: {path: /health, port: 8787}
          livenessProbe:
            httpGet: {path: /health, port: 8787}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "1", memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: scheduler
spec:
  selector: {app: scheduler}
  ports:
    - {name: dask, port: 8786}
