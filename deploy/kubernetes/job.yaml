# Profiles any image unchanged. Copy the init container, the variables and the volumes.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      restartPolicy: Never
      initContainers:
        - name: gpuagent
          image: gpuagent:0.1.0
          command: [cp, /usr/lib/libgpuagent.so, /gpuagent/]
          volumeMounts:
            - {name: gpuagent, mountPath: /gpuagent}
      containers:
        - name: train
          image: your-image
          command: [python, train.py]
          env:
            - {name: CUDA_INJECTION64_PATH, value: /gpuagent/libgpuagent.so}
            - {name: GPUAGENT_COLLECTOR, value: "tls://gpucollector.gpuagent.svc:7443"}
            - {name: GPUAGENT_TLS_CA, value: /gpuagent-ca/ca.crt}
            - name: GPUAGENT_TOKEN
              valueFrom: {secretKeyRef: {name: gpuagent, key: agent}}
            # All the pods of one job form one run, and the next job of this name another.
            - name: JOB_UID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}}
            - {name: GPUAGENT_RUN, value: train-$(JOB_UID)}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: gpuagent, mountPath: /gpuagent, readOnly: true}
            - {name: gpuagent-ca, mountPath: /gpuagent-ca, readOnly: true}
      volumes:
        - name: gpuagent
          emptyDir: {}
        - name: gpuagent-ca
          secret:
            secretName: gpuagent
            items: [{key: ca.crt, path: ca.crt}]
