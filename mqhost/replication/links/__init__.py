"""How records travel from a leader to a follower: requests on a socket, batches in a shared-memory ring."""
