rollout:
  # An old worker goes before a new one comes, so an upgrade needs no spare host.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
