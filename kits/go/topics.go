package mqhost

import "time"

// TopicOptions are for [Cluster.CreateTopic]. What is left out gets the cluster's default.
type TopicOptions struct {
	Partitions        int            `json:"partitions,omitzero"`
	ReplicationFactor int            `json:"replication_factor,omitzero"`
	Config            map[string]any `json:"config,omitzero"`
}

// CreateTopic creates a topic.
func (c *Cluster) CreateTopic(name string, options ...TopicOptions) {
	c.t.Helper()
	c.do("create_topic", with(params{"name": name}, options...))
}

// DeleteTopic deletes a topic and its records.
func (c *Cluster) DeleteTopic(name string) {
	c.t.Helper()
	c.do("delete_topic", params{"name": name})
}

// AlterTopic changes these settings, all or none. A nil value brings back the default.
func (c *Cluster) AlterTopic(name string, config map[string]any) {
	c.t.Helper()
	c.do("alter_topic", params{"name": name, "config": config})
}

// AlterGroup changes a group's settings, such as share.auto.offset.reset, even before it exists.
// A nil value brings back the default.
func (c *Cluster) AlterGroup(name string, config map[string]any) {
	c.t.Helper()
	c.do("alter_group", params{"name": name, "config": config})
}

// Growth is for [Cluster.AddPartitions]. Give one of its fields.
type Growth struct {
	Total int `json:"total,omitzero"` // How many partitions to have.
	Count int `json:"count,omitzero"` // How many to add.
}

// AddPartitions grows a topic, and returns the new total.
func (c *Cluster) AddPartitions(name string, growth Growth) int {
	c.t.Helper()
	return ask[int](c, "add_partitions", with(params{"name": name}, growth))
}

// Partition describes a partition as it is now.
func (c *Cluster) Partition(topic string, partition int) PartitionInfo {
	c.t.Helper()
	return ask[PartitionInfo](c, "partition", params{"topic": topic, "partition": partition})
}

// MoveOptions are for [Cluster.MoveLeader].
type MoveOptions struct {
	To *int `json:"to,omitzero"` // The new leader's id. By default, the next in-sync replica.
}

// MoveLeader hands a partition to another broker, and returns the new leader's id.
func (c *Cluster) MoveLeader(topic string, partition int, options ...MoveOptions) int {
	c.t.Helper()
	return ask[int](c, "move_leader", with(params{"topic": topic, "partition": partition}, options...))
}

// A Position is a place in a partition.
type Position struct{ value any }

// The two ends of a partition.
var (
	Beginning = Position{"start"}
	End       = Position{"end"}
)

// Offset is the position of an offset. A negative number counts back from the end.
func Offset(offset int64) Position { return Position{offset} }

// At is the position of the first record from that time on.
func At(moment time.Time) Position {
	return Position{"@" + moment.UTC().Format("2006-01-02T15:04:05.000Z")}
}

// TrimOptions are for [Cluster.Trim].
type TrimOptions struct {
	Partition *int `json:"partition,omitzero"`
}

// Trim deletes the records before a position, and returns each partition's new first offset.
func (c *Cluster) Trim(topic string, before Position, options ...TrimOptions) []PartitionOffset {
	c.t.Helper()
	return ask[[]PartitionOffset](c, "trim", with(params{"topic": topic, "before": before.value}, options...))
}

// RunCleanup rolls the topic's segments, and applies retention and compaction now.
func (c *Cluster) RunCleanup(topic string) {
	c.t.Helper()
	c.do("run_cleanup", params{"topic": topic})
}

// ClearRecords deletes every topic's records. Topics, groups and offsets stay.
func (c *Cluster) ClearRecords() {
	c.t.Helper()
	c.do("clear_records", nil)
}

// SchemaOptions are for [Cluster.RegisterSchema].
type SchemaOptions struct {
	References map[string]string `json:"references,omitzero"` // The subject that defines each type, import or $ref.
}

// RegisterSchema adds the schema in an .avsc, .proto or .json file to a subject, and returns its id.
func (c *Cluster) RegisterSchema(subject, file string, options ...SchemaOptions) int {
	c.t.Helper()
	return ask[int](c, "register_schema", with(params{"subject": subject, "file": file}, options...))
}
