"""The client that assigns units and delivers their rewards."""
