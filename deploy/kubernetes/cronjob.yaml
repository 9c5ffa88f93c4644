# The same run every night. See setup.yaml.
apiVersion: batch/v1
kind: CronJob
metadata: {name: dseg}
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next run takes up what failed. Removing the pod also removes a DaskCluster that a kill left behind.
      backoffLimit: 0
      ttlSecondsAfterFinished: 3600
      template:
        spec:
          serviceAccountName: dseg
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
          containers:
            - name: batch
              image: dseg:0.1.0
              command: [dseg, batch, /etc/dseg/job/job.toml]
              env:
                - {name: DSEG_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
                - {name: DSEG_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: job, mountPath: /etc/dseg/job, readOnly: true}
                - {name: tls, mountPath: /etc/dseg/tls, readOnly: true}
                - {name: data, mountPath: /data}
          volumes:
            - {name: job, configMap: {name: dseg-job}}
            - {name: tls, secret: {secretName: dseg-tls, defaultMode: 288}}
            - {name: data, persistentVolumeClaim: {claimName: dseg-data}}
