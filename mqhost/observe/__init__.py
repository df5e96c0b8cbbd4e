"""What a cluster shows of itself: events, snapshots and findings."""
