package mqhost

import "context"

// Group describes a consumer group as it is now.
func (c *Cluster) Group(name string) GroupInfo {
	c.t.Helper()
	return ask[GroupInfo](c, "group", params{"name": name})
}

// GroupOptions are for [Cluster.WaitForGroup].
type GroupOptions struct {
	Members *int `json:"members,omitzero"` // Exactly this many. By default, any but none.
}

// WaitForGroup waits until the group has finished rebalancing.
func (c *Cluster) WaitForGroup(ctx context.Context, name string, options ...GroupOptions) GroupInfo {
	c.t.Helper()
	return wait[GroupInfo](ctx, c, "wait_for_group", with(params{"name": name}, options...))
}

// WaitUntilConsumed waits until the group's commits have passed every committed record of its topics.
func (c *Cluster) WaitUntilConsumed(ctx context.Context, group string) {
	c.t.Helper()
	wait[any](ctx, c, "wait_until_consumed", params{"group": group})
}

// Rebalance makes every member join again.
func (c *Cluster) Rebalance(group string) {
	c.t.Helper()
	c.do("rebalance", params{"group": group})
}

// EvictOptions are for [Cluster.Evict].
type EvictOptions struct {
	Member string `json:"member,omitzero"` // A member, instance or client id. By default, every member.
}

// Evict removes members as if their sessions had timed out, and returns their ids.
func (c *Cluster) Evict(group string, options ...EvictOptions) []string {
	c.t.Helper()
	return ask[[]string](c, "evict", with(params{"group": group}, options...))
}

// Redeliver gives the group the last count committed records of each partition again, and all uncommitted.
func (c *Cluster) Redeliver(group string, count int) []PartitionOffset {
	c.t.Helper()
	return ask[[]PartitionOffset](c, "redeliver", params{"group": group, "count": count})
}

// SeekOptions are for [Cluster.Seek].
type SeekOptions struct {
	Topic     string `json:"topic,omitzero"` // By default, the topics that the group has offsets for.
	Partition *int   `json:"partition,omitzero"`
}

// Seek moves an empty group's offsets, and returns the new ones.
func (c *Cluster) Seek(group string, to Position, options ...SeekOptions) []PartitionOffset {
	c.t.Helper()
	return ask[[]PartitionOffset](c, "seek", with(params{"group": group, "to": to.value}, options...))
}
