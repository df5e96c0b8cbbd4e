package mqhost

import "time"

// A Fault is a failure for [Cluster.Inject].
//
// A fault on requests hits those that pass all of its filters: API (Kafka's name, such as "Produce"),
// Topic, Partition, Group, TransactionalID, Broker and ClientID. It lets the first After requests pass,
// and stops after Times hits. With a Rate below 1 it hits only that share, and the same Seed picks the same
// requests. A field that is left out sets no limit.
type Fault interface {
	parameters() params
}

// Each fault lists the filters itself, as Go's literals cannot set the fields of an embedded struct.

// LostReply carries the request out, then closes the connection unanswered.
type LostReply struct {
	API             string  `json:"api,omitzero"`
	Topic           string  `json:"topic,omitzero"`
	Partition       *int    `json:"partition,omitzero"`
	Group           string  `json:"group,omitzero"`
	TransactionalID string  `json:"transactional_id,omitzero"`
	Broker          *int    `json:"broker,omitzero"`
	ClientID        string  `json:"client_id,omitzero"`
	After           int     `json:"after,omitzero"`
	Times           int     `json:"times,omitzero"`
	Rate            float64 `json:"rate,omitzero"`
	Seed            *int    `json:"seed,omitzero"`
}

func (f LostReply) parameters() params {
	return with(params{"fault": "lost-reply"}, f)
}

// Disconnect closes the connection before carrying the request out.
type Disconnect struct {
	API             string  `json:"api,omitzero"`
	Topic           string  `json:"topic,omitzero"`
	Partition       *int    `json:"partition,omitzero"`
	Group           string  `json:"group,omitzero"`
	TransactionalID string  `json:"transactional_id,omitzero"`
	Broker          *int    `json:"broker,omitzero"`
	ClientID        string  `json:"client_id,omitzero"`
	After           int     `json:"after,omitzero"`
	Times           int     `json:"times,omitzero"`
	Rate            float64 `json:"rate,omitzero"`
	Seed            *int    `json:"seed,omitzero"`
}

func (f Disconnect) parameters() params {
	return with(params{"fault": "disconnect"}, f)
}

// ErrorReply answers with an error, and does not carry the request out.
type ErrorReply struct {
	Error string `json:"error"` // Kafka's name for it, such as "NOT_ENOUGH_REPLICAS".

	API             string  `json:"api,omitzero"`
	Topic           string  `json:"topic,omitzero"`
	Partition       *int    `json:"partition,omitzero"`
	Group           string  `json:"group,omitzero"`
	TransactionalID string  `json:"transactional_id,omitzero"`
	Broker          *int    `json:"broker,omitzero"`
	ClientID        string  `json:"client_id,omitzero"`
	After           int     `json:"after,omitzero"`
	Times           int     `json:"times,omitzero"`
	Rate            float64 `json:"rate,omitzero"`
	Seed            *int    `json:"seed,omitzero"`
}

func (f ErrorReply) parameters() params {
	return with(params{"fault": "error-reply"}, f)
}

// LateError carries the request out, then answers with an error that can follow the work in Kafka.
type LateError struct {
	Error string `json:"error"` // Kafka's name for it, such as "REQUEST_TIMED_OUT".

	API             string  `json:"api,omitzero"`
	Topic           string  `json:"topic,omitzero"`
	Partition       *int    `json:"partition,omitzero"`
	Group           string  `json:"group,omitzero"`
	TransactionalID string  `json:"transactional_id,omitzero"`
	Broker          *int    `json:"broker,omitzero"`
	ClientID        string  `json:"client_id,omitzero"`
	After           int     `json:"after,omitzero"`
	Times           int     `json:"times,omitzero"`
	Rate            float64 `json:"rate,omitzero"`
	Seed            *int    `json:"seed,omitzero"`
}

func (f LateError) parameters() params {
	return with(params{"fault": "late-error"}, f)
}

// Delay carries the request out, and holds its reply.
type Delay struct {
	Duration time.Duration `json:"-"`

	API             string  `json:"api,omitzero"`
	Topic           string  `json:"topic,omitzero"`
	Partition       *int    `json:"partition,omitzero"`
	Group           string  `json:"group,omitzero"`
	TransactionalID string  `json:"transactional_id,omitzero"`
	Broker          *int    `json:"broker,omitzero"`
	ClientID        string  `json:"client_id,omitzero"`
	After           int     `json:"after,omitzero"`
	Times           int     `json:"times,omitzero"`
	Rate            float64 `json:"rate,omitzero"`
	Seed            *int    `json:"seed,omitzero"`
}

func (f Delay) parameters() params {
	return with(params{"fault": "delay", "seconds": f.Duration.Seconds()}, f)
}

// LateRequest closes the connection, and carries the request out later, perhaps after its retry.
type LateRequest struct {
	Duration time.Duration `json:"-"`

	API             string  `json:"api,omitzero"`
	Topic           string  `json:"topic,omitzero"`
	Partition       *int    `json:"partition,omitzero"`
	Group           string  `json:"group,omitzero"`
	TransactionalID string  `json:"transactional_id,omitzero"`
	Broker          *int    `json:"broker,omitzero"`
	ClientID        string  `json:"client_id,omitzero"`
	After           int     `json:"after,omitzero"`
	Times           int     `json:"times,omitzero"`
	Rate            float64 `json:"rate,omitzero"`
	Seed            *int    `json:"seed,omitzero"`
}

func (f LateRequest) parameters() params {
	return with(params{"fault": "late-request", "seconds": f.Duration.Seconds()}, f)
}

// HoldPartition gives consumers no more records of a partition. Writes go on.
type HoldPartition struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	ClientID  string `json:"client_id,omitzero"`
}

func (f HoldPartition) parameters() params {
	return with(params{"fault": "hold-partition"}, f)
}

// SmallFetches answers each fetch with one batch at most.
type SmallFetches struct {
	Topic    string `json:"topic,omitzero"`
	ClientID string `json:"client_id,omitzero"`
}

func (f SmallFetches) parameters() params {
	return with(params{"fault": "small-fetches"}, f)
}

// SlowReplica delays a broker's fetches from its leaders.
type SlowReplica struct {
	Broker   int           `json:"broker"`
	Duration time.Duration `json:"-"`
}

func (f SlowReplica) parameters() params {
	return with(params{"fault": "slow-replica", "seconds": f.Duration.Seconds()}, f)
}

// DiskFull fails a broker's appends as a full disk would.
type DiskFull struct {
	Broker int `json:"broker"`
}

func (f DiskFull) parameters() params {
	return with(params{"fault": "disk-full"}, f)
}

// InjectOptions are for [Cluster.Inject].
type InjectOptions struct {
	MayMiss bool // Do not report the finding fault_never_hit if it hits nothing.
}

// Inject arms a fault until it is cleared or the test ends.
func (c *Cluster) Inject(fault Fault, options ...InjectOptions) *Injection {
	c.t.Helper()
	armed := ask[struct{ ID int }](c, "inject", with(params{"must_hit": !last(options).MayMiss}, fault.parameters()))
	return &Injection{c, armed.ID}
}

// ClearFaults disarms every fault.
func (c *Cluster) ClearFaults() {
	c.t.Helper()
	c.do("clear_faults", nil)
}

// An Injection is an armed fault.
type Injection struct {
	cluster *Cluster
	id      int
}

// Hits is how many requests the fault has hit, across the cluster.
func (i *Injection) Hits() int {
	i.cluster.t.Helper()
	return ask[int](i.cluster, "injection.hits", params{"id": i.id})
}

// Clear disarms the fault. Hits can still be read.
func (i *Injection) Clear() {
	i.cluster.t.Helper()
	i.cluster.do("injection.clear", params{"id": i.id})
}
