"""The configs of `rankwise train`, installed as `rankwise.conf`."""
