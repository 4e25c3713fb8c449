# Three machines for `keyway host`. Put in your own addresses and key, then:
#
#   keyway host check -f hosts.yaml --kubernetes-version v1.34.3
#   keyway host plan  -f hosts.yaml --kubernetes-version v1.34.3
#   keyway host apply -f hosts.yaml --kubernetes-version v1.34.3
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKCluster
metadata:
  name: example
spec:
  controlPlaneLoadBalancer:
    host: 192.0.2.11
  nodes:
    # The login of every host. A user other than root needs sudo.
    auth:
      user: ubuntu
      privateKeyPath: /home/me/.ssh/id_ed25519
    instances:
      - name: control-1
        address: 192.0.2.11
        roles: [control-plane]
      - name: worker-1
        address: 192.0.2.21
        roles: [worker]
      - name: worker-2
        address: 192.0.2.22
        # Where nodes talk over another network than SSH does.
        internalAddress: 198.51.100.22
        roles: [worker]
        auth:
          port: 2222
