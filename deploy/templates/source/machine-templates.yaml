apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKMachineTemplate
metadata:
  name: @NAME@-control-plane
spec:
  template:
    spec:
      roles: [control-plane]
      #if docker
      containerManager: {type: docker}
      #end
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKMachineTemplate
metadata:
  name: @NAME@-workers
spec:
  template:
    spec:
      roles: [worker]
      #if docker
      containerManager: {type: docker}
      #end
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: @NAME@-workers
spec:
  template:
    spec:
      #if ignition
      format: ignition
      #end
      joinConfiguration:
        #include node.yaml
