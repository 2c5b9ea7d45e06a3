"""What travels: topics, items, devices' payloads, the published state and the split."""
