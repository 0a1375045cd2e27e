# A collector on each GPU node, all writing to one bucket. docs/recipes.md makes the secrets.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpucollector
  namespace: gpuagent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpucollector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpucollector}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      # Time to move the log to the bucket.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      initContainers:
        # A host folder and a secret belong to root, and the collector takes only private files.
        - name: prepare
          image: gpuagent:0.1.0
          command:
            - sh
            - -ec
            - |
              give="install -o 61000 -g 61000"
              cd /var/lib/gpuagent
              $give -d -m 700 . local local/tokens tls
              $give -m 600 /secrets/agent /secrets/reader local/tokens
              $give -m 600 /secrets/page local/http.token
              $give -m 600 /secrets/tls.crt /secrets/tls.key tls
          securityContext:
            runAsUser: 0
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/gpuagent}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      containers:
        - name: collector
          image: gpuagent:0.1.0
          args:
            - serve
            - --listen=tls://0.0.0.0:7443
            - --http=https://0.0.0.0:7878
            - --http-host=gpucollector.gpuagent.svc
            - --tls-cert=/var/lib/gpuagent/tls/tls.crt
            - --tls-key=/var/lib/gpuagent/tls/tls.key
          env:
            - {name: GPUCOLLECTOR_LOCAL, value: /var/lib/gpuagent/local}
            - {name: XDG_RUNTIME_DIR, value: /var/lib/gpuagent}
          envFrom:
            # GPUCOLLECTOR_DATA=s3://BUCKET/PREFIX, and any AWS_* variables.
            - secretRef: {name: gpuagent-bucket}
          ports:
            - {name: agents, containerPort: 7443}
            - {name: https, containerPort: 7878}
          readinessProbe:
            tcpSocket: {port: agents}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/gpuagent}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # It holds what is acknowledged but not yet in the bucket, so it must outlive the pod.
        - name: state
          hostPath: {path: /var/lib/gpuagent, type: DirectoryOrCreate}
        - name: secrets
          secret: {secretName: gpucollector, defaultMode: 0400}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: gpucollector
  namespace: gpuagent
spec:
  # Each pod reaches the collector on its own node.
  internalTrafficPolicy: Local
  selector: {app.kubernetes.io/name: gpucollector}
  ports:
    - {name: agents, port: 7443, targetPort: agents}
    - {name: https, port: 7878, targetPort: https}
