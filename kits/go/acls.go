package mqhost

// ACL is one access rule.
type ACL struct {
	Principal    string `json:"principal"`
	Permission   string `json:"permission"`
	Operation    string `json:"operation"`
	ResourceType string `json:"resource_type"`
	ResourceName string `json:"resource_name"`
	PatternType  string `json:"pattern_type"`
	Host         string `json:"host"`
}

// ACLOptions name the resources for [Cluster.CreateACLs].
type ACLOptions struct {
	Topic           string `json:"topic,omitzero"`
	Group           string `json:"group,omitzero"`
	TransactionalID string `json:"transactional_id,omitzero"`
	Cluster         bool   `json:"cluster,omitzero"`
	Prefixed        bool   `json:"prefixed,omitzero"`
	Deny            bool   `json:"deny,omitzero"`
	Host            string `json:"host,omitzero"`
}

// ACLFilter narrows [Cluster.DeleteACLs].
type ACLFilter struct {
	Operation       string `json:"operation,omitzero"`
	Topic           string `json:"topic,omitzero"`
	Group           string `json:"group,omitzero"`
	TransactionalID string `json:"transactional_id,omitzero"`
	Cluster         bool   `json:"cluster,omitzero"`
}

// ACLs lists every access rule.
func (c *Cluster) ACLs() []ACL {
	c.t.Helper()
	return ask[[]ACL](c, "acls", nil)
}

// CreateACLs allows or denies an operation, or all that a "producer" or "consumer" needs.
func (c *Cluster) CreateACLs(principal, operation string, options ACLOptions) []ACL {
	c.t.Helper()
	return ask[[]ACL](c, "create_acls", with(params{"principal": principal, "operation": operation}, options))
}

// DeleteACLs deletes a principal's rules that match, and returns them.
func (c *Cluster) DeleteACLs(principal string, filter ...ACLFilter) []ACL {
	c.t.Helper()
	return ask[[]ACL](c, "delete_acls", with(params{"principal": principal}, filter...))
}
