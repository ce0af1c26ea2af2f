self-hosted-runner:
  labels: [h100, arm, x86]
