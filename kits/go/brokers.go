package mqhost

// A Broker is a handle on one broker's process.
type Broker struct {
	ID      int
	cluster *Cluster
}

// Broker is the broker with this id.
func (c *Cluster) Broker(id int) *Broker {
	c.t.Helper()
	c.do("broker", params{"id": id})
	return &Broker{id, c}
}

// Brokers is every broker, up or not, in order of id.
func (c *Cluster) Brokers() []*Broker {
	c.t.Helper()
	brokers := ask[[]*Broker](c, "brokers", nil)
	for _, broker := range brokers {
		broker.cluster = c
	}
	return brokers
}

// AddBroker starts one more broker. Existing partitions stay where they are.
func (c *Cluster) AddBroker() *Broker {
	c.t.Helper()
	return &Broker{ask[Broker](c, "add_broker", nil).ID, c}
}

// PauseController stops elections and every other change of metadata. Produce and fetch go on.
func (c *Cluster) PauseController() {
	c.t.Helper()
	c.do("pause_controller", nil)
}

// ResumeController ends the controller's pause.
func (c *Cluster) ResumeController() {
	c.t.Helper()
	c.do("resume_controller", nil)
}

// KillOptions are for [Broker.Kill].
type KillOptions struct {
	LoseUnflushed bool `json:"lose_unflushed,omitzero"` // Lose what was not yet flushed to disk, as in a power cut.
}

// Kill ends the broker with SIGKILL, and returns once the others know the new leaders.
func (b *Broker) Kill(options ...KillOptions) {
	b.cluster.t.Helper()
	b.cluster.do("broker.kill", with(params{"id": b.ID}, options...))
}

// Stop shuts the broker down cleanly, handing its partitions over first.
func (b *Broker) Stop() {
	b.cluster.t.Helper()
	b.cluster.do("broker.stop", params{"id": b.ID})
}

// Start returns once the broker serves clients. It may still be catching up.
func (b *Broker) Start() {
	b.cluster.t.Helper()
	b.cluster.do("broker.start", params{"id": b.ID})
}

// Restart stops the broker cleanly, and starts it again.
func (b *Broker) Restart() {
	b.cluster.t.Helper()
	b.cluster.do("broker.restart", params{"id": b.ID})
}

// Pause freezes the broker until Resume. The cluster finds out by its timeouts.
func (b *Broker) Pause() {
	b.cluster.t.Helper()
	b.cluster.do("broker.pause", params{"id": b.ID})
}

// Resume ends a pause.
func (b *Broker) Resume() {
	b.cluster.t.Helper()
	b.cluster.do("broker.resume", params{"id": b.ID})
}

// Isolate cuts the broker off from its peers and the controller, not from clients, until Heal.
func (b *Broker) Isolate() {
	b.cluster.t.Helper()
	b.cluster.do("broker.isolate", params{"id": b.ID})
}

// Heal ends an isolation.
func (b *Broker) Heal() {
	b.cluster.t.Helper()
	b.cluster.do("broker.heal", params{"id": b.ID})
}

// Remove rebuilds the broker's replicas on the others, then stops it and forgets it.
func (b *Broker) Remove() {
	b.cluster.t.Helper()
	b.cluster.do("broker.remove", params{"id": b.ID})
}

// State is "up", "starting", "down", "paused" or "isolated".
func (b *Broker) State() string {
	b.cluster.t.Helper()
	return ask[string](b.cluster, "broker.state", params{"id": b.ID})
}

// Host is the host that clients connect to.
func (b *Broker) Host() string {
	b.cluster.t.Helper()
	return ask[string](b.cluster, "broker.host", params{"id": b.ID})
}

// Port stays the same through restarts.
func (b *Broker) Port() int {
	b.cluster.t.Helper()
	return ask[int](b.cluster, "broker.port", params{"id": b.ID})
}

// PID is 0 while the broker is down.
func (b *Broker) PID() int {
	b.cluster.t.Helper()
	return ask[int](b.cluster, "broker.pid", params{"id": b.ID})
}
