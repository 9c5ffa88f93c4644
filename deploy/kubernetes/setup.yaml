# What job.yaml and cronjob.yaml share. With the Dask operator installed, and the image's name set in all three:
#   ../make-certificates.sh tls && kubectl create secret generic dseg-tls --from-file=tls
#   kubectl apply -f setup.yaml -f cronjob.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: dseg-job}
data:
  job.toml: |
    inputs = "/data/images"
    output = "/data/results"

    [[exports]]
    suffix = ".labels.tif"

    [cluster]
    kind = "kubernetes"
    image = "dseg:0.1.0"
    workers = 8
    memory = "3GB"
    volumes = { dseg-data = "/data" }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: dseg-data}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 100Gi}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: dseg}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: dseg}
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters]
    verbs: [create, get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: dseg}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dseg}
subjects:
  - {kind: ServiceAccount, name: dseg}
