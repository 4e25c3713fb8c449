remediation:
  # Many at once is a fault of the network, which resetting hosts does not mend.
  triggerIf:
    unhealthyLessThanOrEqualTo: 50%
