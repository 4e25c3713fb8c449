nodeRegistration:
  #if ignition
  imagePullPolicy: IfNotPresent
  #else
  name: "{{ ds.meta_data.local_hostname }}"
  #end
  #if docker
  criSocket: unix:///run/cri-dockerd.sock
  #end
