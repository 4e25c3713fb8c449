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
apiVersion: bootstrap.cluster.x-k8s.io/@API@
kind: @FAMILY@ConfigTemplate
metadata:
  name: @NAME@-workers
spec:
  template:
    #if k3s
    spec: {}
    #else
    spec:
      #if ignition
      format: ignition
      #end
      joinConfiguration:
        #include node.yaml
    #end
