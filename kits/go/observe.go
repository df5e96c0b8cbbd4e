package mqhost

import "encoding/json"

// Events lists what has happened lately, oldest first.
func (c *Cluster) Events() []Event {
	c.t.Helper()
	return ask[[]Event](c, "events", nil)
}

// Findings lists likely mistakes in how clients use the cluster.
func (c *Cluster) Findings() []Finding {
	c.t.Helper()
	return ask[[]Finding](c, "findings", nil)
}

// Report is the test's events, findings and app output as text. A failed test logs it.
func (c *Cluster) Report() string {
	c.t.Helper()
	return ask[string](c, "report", nil)
}

// Snapshot describes the whole cluster as it is now.
func (c *Cluster) Snapshot() Snapshot {
	c.t.Helper()
	return ask[Snapshot](c, "snapshot", nil)
}

// Status is what `mqhost status --json` prints.
func (c *Cluster) Status() map[string]any {
	c.t.Helper()
	return ask[map[string]any](c, "status", nil)
}

// Version tells which mqhost runs the cluster.
func (c *Cluster) Version() Version {
	c.t.Helper()
	return ask[Version](c, "version", nil)
}

// Version is the result of [Cluster.Version].
type Version struct {
	Protocol int    `json:"protocol"`
	Version  string `json:"version"`
	Attached bool   `json:"attached"` // The cluster is that of `mqhost run` or `mqhost explore`.
}

// Event is one thing that happened in the cluster.
type Event struct {
	Kind      string `json:"kind"` // A stable name such as "leader_changed".
	Sentence  string `json:"sentence"`
	Text      string `json:"text"`
	Cause     string `json:"cause"`
	Broker    *int   `json:"broker"`
	Topic     string `json:"topic"`
	Partition *int   `json:"partition"`
	Group     string `json:"group"`
	TimeMs    int64  `json:"time_ms"`
	Number    int    `json:"number"`
}

func (e Event) String() string { return e.Sentence }

// Finding is a likely mistake in how clients use the cluster.
type Finding struct {
	Name     string `json:"name"` // A stable name such as "skipped_records".
	Sentence string `json:"sentence"`
	Summary  string `json:"summary"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"`
	Topic    string `json:"topic"`
	Group    string `json:"group"`
	ClientID string `json:"client_id"`
}

func (f Finding) String() string { return f.Sentence }

// Snapshot is the cluster at one moment. [Cluster.Call] can also read its rates and request counts.
type Snapshot struct {
	ClusterID    string            `json:"cluster_id"`
	Brokers      []BrokerInfo      `json:"brokers"`
	Topics       []TopicInfo       `json:"topics"`
	Groups       []GroupInfo       `json:"groups"`
	Transactions []TransactionInfo `json:"transactions"`
	Events       []Event           `json:"events"`
	Findings     []Finding         `json:"findings"`
	TimeMs       int64             `json:"time_ms"`
	TimeAheadMs  int64             `json:"time_ahead_ms"`
}

// BrokerInfo is a broker at one moment.
type BrokerInfo struct {
	ID     int    `json:"id"`
	Host   string `json:"host"`
	Port   int    `json:"port"`
	PID    int    `json:"pid"`
	State  string `json:"state"`
	Fenced bool   `json:"fenced"`
	Rack   string `json:"rack"`
}

// TopicInfo is a topic at one moment.
type TopicInfo struct {
	Name       string            `json:"name"`
	Partitions []PartitionInfo   `json:"partitions"`
	Internal   bool              `json:"internal"`
	Config     map[string]string `json:"config"`
}

// PartitionInfo is a partition at one moment.
type PartitionInfo struct {
	Topic            string `json:"topic"`
	Partition        int    `json:"partition"`
	Leader           int    `json:"leader"` // -1 while the partition is offline, as in Kafka.
	Replicas         []int  `json:"replicas"`
	ISR              []int  `json:"isr"`
	LeaderEpoch      int    `json:"leader_epoch"`
	StartOffset      int64  `json:"start_offset"`
	LastStableOffset int64  `json:"last_stable_offset"`
	HighWatermark    int64  `json:"high_watermark"`
	EndOffset        int64  `json:"end_offset"`
	IsHealthy        bool   `json:"is_healthy"`
}

// UnmarshalJSON keeps a missing leader from reading as broker 0.
func (p *PartitionInfo) UnmarshalJSON(data []byte) error {
	type plain PartitionInfo
	p.Leader = -1
	return json.Unmarshal(data, (*plain)(p))
}

// GroupInfo is a consumer group at one moment.
type GroupInfo struct {
	Name        string        `json:"name"`
	State       string        `json:"state"`
	Type        string        `json:"type"`
	Assignor    string        `json:"assignor"`
	Coordinator *int          `json:"coordinator"`
	Members     []MemberInfo  `json:"members"`
	Offsets     []GroupOffset `json:"offsets"`
	Lag         int64         `json:"lag"`
	InFlight    int64         `json:"in_flight"`
	Deliveries  []Deliveries  `json:"deliveries"`
}

// Deliveries counts a partition's records that a share group has been given equally often, and has not
// finished. MemberID is empty while they wait to be delivered again.
type Deliveries struct {
	Topic         string `json:"topic"`
	Partition     int    `json:"partition"`
	DeliveryCount int    `json:"delivery_count"`
	Records       int64  `json:"records"`
	MemberID      string `json:"member_id"`
}

// MemberInfo is a member of a group.
type MemberInfo struct {
	MemberID     string           `json:"member_id"`
	ClientID     string           `json:"client_id"`
	InstanceID   string           `json:"instance_id"`
	Host         string           `json:"host"`
	Subscription []string         `json:"subscription"`
	Assignment   []TopicPartition `json:"assignment"`
}

// GroupOffset is where a group stands in a partition. A figure that nobody knows is nil.
type GroupOffset struct {
	Topic           string `json:"topic"`
	Partition       int    `json:"partition"`
	CommittedOffset *int64 `json:"committed_offset"`
	EndOffset       *int64 `json:"end_offset"`
	Lag             *int64 `json:"lag"`
	MemberID        string `json:"member_id"`
}

// TransactionInfo is a transactional id's latest transaction.
type TransactionInfo struct {
	TransactionalID string           `json:"transactional_id"`
	State           string           `json:"state"`
	ProducerID      int64            `json:"producer_id"`
	ProducerEpoch   int              `json:"producer_epoch"`
	StartedMs       int64            `json:"started_ms"`
	TimeoutMs       int64            `json:"timeout_ms"`
	Partitions      []TopicPartition `json:"partitions"`
}

// PartitionOffset is an offset in a partition.
type PartitionOffset struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int
}

// UnmarshalJSON reads a pair such as ["orders", 0].
func (p *TopicPartition) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&p.Topic, &p.Partition})
}
