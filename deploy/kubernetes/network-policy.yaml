# Whoever reaches the scheduler or a worker can run any code there. Only streamrec's own pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dask
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [scheduler, worker]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: streamrec}
