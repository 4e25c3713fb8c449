#if k3s
- path: /var/lib/rancher/k3s/agent/pod-manifests/kube-vip.yaml
#else
- path: /etc/kubernetes/manifests/kube-vip.yaml
#end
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
          #if class
          image: {{ quote .kubeVip.image }}
          #else
          image: ${KUBE_VIP_IMAGE:=ghcr.io/kube-vip/kube-vip:v1.2.3}
          #end
          imagePullPolicy: IfNotPresent
          args: [manager]
          env:
            #if class
            - {name: address, value: {{ quote .endpoint }}}
            - {name: vip_interface, value: {{ quote .kubeVip.interface }}}
            #else
            - {name: address, value: "${CONTROL_PLANE_ENDPOINT_IP}"}
            - {name: vip_interface, value: ${VIP_NETWORK_INTERFACE:=""}}
            #end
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
            #if k3s
            path: /etc/rancher/k3s/k3s.yaml
            #else
            path: /etc/kubernetes/super-admin.conf
            #end
            type: File
