# Three machines for `keyway host`. Put in your own addresses, user and key.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKCluster
metadata:
  name: example
spec:
  # Where the API server will answer.
  controlPlaneLoadBalancer:
    host: 192.0.2.11
  nodes:
    # The login of every host. A user other than root needs sudo.
    auth:
      user: ubuntu
      privateKeyPath: ~/.ssh/id_ed25519
    instances:
      - name: control-1
        address: 192.0.2.11
        roles: [control-plane]
      - name: worker-1
        address: 192.0.2.21
        roles: [worker]
      - name: worker-2
        address: 192.0.2.22
        roles: [worker]
        # Where nodes talk over another network than SSH does:
        # internalAddress: 198.51.100.22
        # Where its login differs from the others':
        # auth: {port: 2222}
