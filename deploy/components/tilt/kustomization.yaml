# For Cluster API's Tiltfile, after `cargo xtask dist`.
resources:
  - ../../../target/dist/assets/infrastructure-components.yaml
