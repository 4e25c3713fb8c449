#if k3s
# The ClusterClass `@CLASS@`, with its templates. The flavour `k3s-topology` makes a cluster of it.
#else
# The ClusterClass `keyway`, with its templates. The flavour `topology` makes a cluster of it.
#end
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKClusterTemplate
metadata:
  name: @NAME@
spec:
  template:
    # What all clusters of the class share goes here: component, registry, proxy, plugins.
    spec:
      #if k3s
      distribution: k3s
      #else
      distribution: kubernetes
      #end
---
#include machine-templates.yaml
---
apiVersion: controlplane.cluster.x-k8s.io/@API@
kind: @FAMILY@ControlPlaneTemplate
metadata:
  name: @NAME@-control-plane
spec:
  template:
    spec:
      #if k3s
      k3sConfigSpec: {}
      #else
      kubeadmConfigSpec:
        initConfiguration:
          #include node.yaml
        joinConfiguration:
          #include node.yaml
      #end
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: @NAME@
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: KKClusterTemplate
      name: @NAME@
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/@API@
      kind: @FAMILY@ControlPlaneTemplate
      name: @NAME@-control-plane
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: KKMachineTemplate
        name: @NAME@-control-plane
    healthCheck:
      #include health-checks.yaml
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/@API@
            kind: @FAMILY@ConfigTemplate
            name: @NAME@-workers
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: KKMachineTemplate
            name: @NAME@-workers
        #include worker-rollout.yaml
        healthCheck:
          #include health-checks.yaml
          #include worker-remediation.yaml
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
    #if k3s
    #else
    - name: containerManager
      required: false
      schema:
        openAPIV3Schema:
          description: The container runtime and its version, as in a KKMachine.
          type: object
          x-kubernetes-preserve-unknown-fields: true
    #end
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
    #if k3s
    #else
    - name: container-manager
      enabledIf: "{{ if .containerManager }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: KKMachineTemplate
            matchResources:
              controlPlane: true
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - op: add
              path: /spec/template/spec/containerManager
              valueFrom: {variable: containerManager}
    #end
    - name: control-plane-rollout
      description: >-
        From three control planes on, an old one goes before a new one comes, so an upgrade needs
        no spare host. Cluster API allows that for no fewer.
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/@API@
            kind: @FAMILY@ControlPlaneTemplate
            matchResources: {controlPlane: true}
          jsonPatches:
            - op: add
              #if k3s
              path: /spec/template/spec/rolloutStrategy
              valueFrom:
                template: |
                  rollingUpdate:
                    maxSurge: {{ if lt (int .builtin.controlPlane.replicas) 3 }}1{{ else }}0{{ end }}
              #else
              path: /spec/template/spec/rollout
              valueFrom:
                template: |
                  strategy:
                    type: RollingUpdate
                    rollingUpdate:
                      maxSurge: {{ if lt (int .builtin.controlPlane.replicas) 3 }}1{{ else }}0{{ end }}
              #end
    - name: kube-vip
      #if k3s
      description: Sets `files`, so add your own in a later patch.
      #else
      description: Sets `files` and `postKubeadmCommands`, so add your own in a later patch.
      #end
      enabledIf: "{{ .kubeVip.enabled }}"
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/@API@
            kind: @FAMILY@ControlPlaneTemplate
            matchResources: {controlPlane: true}
          jsonPatches:
            - op: add
              #if k3s
              path: /spec/template/spec/k3sConfigSpec/files
              valueFrom:
                template: |
                  #include kube-vip.yaml
              #else
              path: /spec/template/spec/kubeadmConfigSpec/files
              valueFrom:
                template: |
                  #include kube-vip.yaml
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/postKubeadmCommands
              value:
                #include kube-vip-login.yaml
              #end
