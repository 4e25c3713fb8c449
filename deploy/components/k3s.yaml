# Either provider for k3s. `cargo xtask dist` fills in what stands between at signs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "@NAME@"
  namespace: "@NAME@-system"
spec:
  replicas: 1
  # The old Pod hands its lease back, so the new one starts work at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: "@NAME@"}
  template:
    metadata:
      labels: {app.kubernetes.io/name: "@NAME@"}
    spec:
      serviceAccountName: "@NAME@"
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      containers:
        - name: manager
          image: "@IMAGE@"
          args:
            - controller
            - --provider=@PROVIDER@
            - --leader-elect
            - --health-addr=:9440
            - --metrics-addr=:8080
            - --log-format=json
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          # An operator's settings, which an upgrade by clusterctl leaves alone.
          envFrom:
            - secretRef: {name: keyway-environment, optional: true}
          ports:
            - {name: health, containerPort: 9440}
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
