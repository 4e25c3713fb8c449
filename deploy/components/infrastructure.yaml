# The infrastructure provider. `cargo xtask dist` fills in the image, and adds the CRDs and the RBAC.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: keyway
  namespace: keyway-system
spec:
  replicas: 1
  # The old Pod hands its lease back, so the new one starts work at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: keyway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: keyway}
    spec:
      serviceAccountName: keyway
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
            - --leader-elect
            - --health-addr=:9440
            - --metrics-addr=:8080
            - --log-format=json
            - --state-dir=/var/cache/keyway/state
            # The variable that opens the feature gate in Cluster API itself.
            - --in-place-hooks=${EXP_IN_PLACE_UPDATES:=false}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          # An operator's settings, which an upgrade by clusterctl leaves alone.
          envFrom:
            - secretRef: {name: keyway-environment, optional: true}
          ports:
            - {name: health, containerPort: 9440}
            - {name: metrics, containerPort: 8080}
            - {name: hooks, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi, ephemeral-storage: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cache, mountPath: /var/cache/keyway}
      volumes:
        - {name: cache, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: keyway-hooks
  namespace: keyway-system
spec:
  # Cluster API's manager waits for the hooks, and our readiness may wait for its conversions.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: keyway}
  ports:
    - {name: https, port: 443, targetPort: hooks}
