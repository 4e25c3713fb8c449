# Written by `cargo xtask generate` from deploy/templates/source.
# The ClusterClass `keyway-k3s`, with its templates. The flavour `k3s-topology` makes a cluster of it.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKClusterTemplate
metadata:
  name: keyway-k3s
spec:
  template:
    # What all clusters of the class share goes here: component, registry, proxy, plugins.
    spec:
      distribution: k3s
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKMachineTemplate
metadata:
  name: keyway-k3s-control-plane
spec:
  template:
    spec:
      roles: [control-plane]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKMachineTemplate
metadata:
  name: keyway-k3s-workers
spec:
  template:
    spec:
      roles: [worker]
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: K3sConfigTemplate
metadata:
  name: keyway-k3s-workers
spec:
  template:
    spec: {}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: K3sControlPlaneTemplate
metadata:
  name: keyway-k3s-control-plane
spec:
  template:
    spec:
      k3sConfigSpec: {}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: keyway-k3s
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: KKClusterTemplate
      name: keyway-k3s
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta1
      kind: K3sControlPlaneTemplate
      name: keyway-k3s-control-plane
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: KKMachineTemplate
        name: keyway-k3s-control-plane
    healthCheck:
      checks:
        # An hour, for a host behind a slow link.
        nodeStartupTimeoutSeconds: 3600
        unhealthyNodeConditions:
          - {type: Ready, status: Unknown, timeoutSeconds: 600}
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
            kind: K3sConfigTemplate
            name: keyway-k3s-workers
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: KKMachineTemplate
            name: keyway-k3s-workers
        rollout:
          # An old worker goes before a new one comes, so an upgrade needs no spare host.
          strategy:
            type: RollingUpdate
            rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
        healthCheck:
          checks:
            # An hour, for a host behind a slow link.
            nodeStartupTimeoutSeconds: 3600
            unhealthyNodeConditions:
              - {type: Ready, status: Unknown, timeoutSeconds: 600}
          remediation:
            # Many at once is a fault of the network, which resetting hosts does not mend.
            triggerIf:
              unhealthyLessThanOrEqualTo: 50%
  variables:
    - name: endpoint
      required: true
      schema:
        openAPIV3Schema:
          description: The API server's address. It cannot change.
          type: string
          minLength: 1
          maxLength: 512
          x-kubernetes-validations:
            - {rule: self == oldSelf, message: the endpoint cannot change}
    - name: nodes
      required: true
      schema:
        openAPIV3Schema:
          description: The KKCluster's `nodes`, with `auth`, and `instances` or `selector`.
          type: object
          x-kubernetes-preserve-unknown-fields: true
    - name: kubeVip
      required: false
      schema:
        openAPIV3Schema:
          type: object
          default: {}
          properties:
            enabled:
              description: Whether kube-vip holds the endpoint.
              type: boolean
              default: true
            image:
              type: string
              default: ghcr.io/kube-vip/kube-vip:v1.2.3
            interface:
              description: Where the address goes. If empty, the default route's interface.
              type: string
              default: ""
    - name: hostSelector
      required: false
      schema:
        openAPIV3Schema:
          description: Labels that the hosts must have, as in a KKMachine.
          type: object
          x-kubernetes-preserve-unknown-fields: true
  patches:
    - name: hosts
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: KKClusterTemplate
            matchResources: {infrastructureCluster: true}
          jsonPatches:
            - op: add
              path: /spec/template/spec/controlPlaneLoadBalancer
              valueFrom:
                template: "host: {{ quote .endpoint }}"
            - op: add
              path: /spec/template/spec/nodes
              valueFrom: {variable: nodes}
    - name: host-selector
      enabledIf: "{{ if .hostSelector }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: KKMachineTemplate
            matchResources:
              controlPlane: true
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - op: add
              path: /spec/template/spec/hostSelector
              valueFrom: {variable: hostSelector}
    - name: control-plane-rollout
      description: >-
        From three control planes on, an old one goes before a new one comes, so an upgrade needs
        no spare host. Cluster API allows that for no fewer.
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta1
            kind: K3sControlPlaneTemplate
            matchResources: {controlPlane: true}
          jsonPatches:
            - op: add
              path: /spec/template/spec/rolloutStrategy
              valueFrom:
                template: |
                  rollingUpdate:
                    maxSurge: {{ if lt (int .builtin.controlPlane.replicas) 3 }}1{{ else }}0{{ end }}
    - name: kube-vip
      description: Sets `files`, so add your own in a later patch.
      enabledIf: "{{ .kubeVip.enabled }}"
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta1
            kind: K3sControlPlaneTemplate
            matchResources: {controlPlane: true}
          jsonPatches:
            - op: add
              path: /spec/template/spec/k3sConfigSpec/files
              valueFrom:
                template: |
                  - path: /var/lib/rancher/k3s/agent/pod-manifests/kube-vip.yaml
                    owner: root:root
                    permissions: "0600"
                    content: |
                      apiVersion: v1
                      kind: Pod
                      metadata:
                        name: kube-vip
                        namespace: kube-system
                      spec:
                        hostNetwork: true
                        priorityClassName: system-node-critical
                        hostAliases:
                          - ip: 127.0.0.1
                            hostnames: [kubernetes]
                        containers:
                          - name: kube-vip
                            image: {{ quote .kubeVip.image }}
                            imagePullPolicy: IfNotPresent
                            args: [manager]
                            env:
                              - {name: address, value: {{ quote .endpoint }}}
                              - {name: vip_interface, value: {{ quote .kubeVip.interface }}}
                              - {name: port, value: "6443"}
                              - {name: vip_arp, value: "true"}
                              - {name: cp_enable, value: "true"}
                              - {name: cp_namespace, value: kube-system}
                              - {name: vip_leaderelection, value: "true"}
                              - {name: vip_leasename, value: plndr-cp-lock}
                              - {name: vip_leaseduration, value: "15"}
                              - {name: vip_renewdeadline, value: "10"}
                              - {name: vip_retryperiod, value: "2"}
                              - name: vip_nodename
                                valueFrom:
                                  fieldRef: {fieldPath: spec.nodeName}
                            securityContext:
                              capabilities:
                                add: [NET_ADMIN, NET_RAW]
                                drop: [ALL]
                            volumeMounts:
                              - name: kubeconfig
                                mountPath: /etc/kubernetes/admin.conf
                                readOnly: true
                        volumes:
                          - name: kubeconfig
                            hostPath:
                              path: /etc/rancher/k3s/k3s.yaml
                              type: File
