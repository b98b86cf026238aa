# The model lives on the workers, so this pod is small.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 1
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: streamrec
          command:
            - streamrec
            - serve
            - /shop/streamrec.toml
            - --scheduler=tcp://scheduler:8786
            - --host=0.0.0.0
            - --port=8000
            - --replicas=2
            - --wait
          envFrom:
            - secretRef: {name: secrets}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /readyz, port: 8000}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: 8000}
            timeoutSeconds: 5
            failureThreshold: 12
          lifecycle:
            # The Service must stop sending requests before the pod stops taking them.
            preStop: {exec: {command: [sleep, "5"]}}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app: api}
  ports:
    - {name: http, port: 8000}
