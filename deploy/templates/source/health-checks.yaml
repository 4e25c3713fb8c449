checks:
  # An hour, for a host behind a slow link.
  nodeStartupTimeoutSeconds: 3600
  unhealthyNodeConditions:
    - {type: Ready, status: Unknown, timeoutSeconds: 600}
