"""The records that the coordinator and its workers both use. This needs only the standard library."""
