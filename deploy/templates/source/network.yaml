clusterNetwork:
  pods:
    cidrBlocks: ["${POD_CIDR:=10.244.0.0/16}"]
  services:
    cidrBlocks: ["${SERVICE_CIDR:=10.96.0.0/12}"]
