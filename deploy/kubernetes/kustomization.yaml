# Put two files beside this one, name your image below, and run `kubectl apply -k deploy/kubernetes`:
#   streamrec.toml   the settings, with the store and the logs on S3
#   secrets.env      STREAMREC_API_KEY=..., AWS_ACCESS_KEY_ID=... and the other AWS_* variables,
#                    and PGPASSWORD=... for a database
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamrec

images:
  - name: streamrec
    newName: registry.example.com/streamrec
    newTag: 0.3.0

resources:
  - namespace.yaml
  - scheduler.yaml
  - worker.yaml
  - watcher.yaml
  - api.yaml
  - network-policy.yaml

configMapGenerator:
  - name: settings
    files: [streamrec.toml]

secretGenerator:
  - name: secrets
    envs: [secrets.env]

labels:
  - pairs: {app.kubernetes.io/part-of: streamrec}
    includeTemplates: true

patches:
  - path: every-pod.yaml
    target: {kind: Deployment}
