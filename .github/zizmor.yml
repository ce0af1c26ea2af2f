rules:
  unpinned-uses:
    config:
      policies:
        # GitHub's own actions follow their major tags, as every workflow that uses perfgate will.
        "actions/*": ref-pin
