package mqhost

// DefaultName stands in a quota for each user, client id or address that has no quota of its own.
const DefaultName = "<default>"

// QuotaOwner says whose a quota is: a user's, a client id's, that of both together, or an address's.
type QuotaOwner struct {
	User     string `json:"user,omitzero"`
	ClientID string `json:"client_id,omitzero"`
	IP       string `json:"ip,omitzero"`
}

// QuotaLimits are the values for [Cluster.SetQuota]. Those left at zero stay as they are.
type QuotaLimits struct {
	ProducerByteRate       int64   `json:"producer_byte_rate,omitzero"`
	ConsumerByteRate       int64   `json:"consumer_byte_rate,omitzero"`
	RequestPercentage      float64 `json:"request_percentage,omitzero"`
	ControllerMutationRate float64 `json:"controller_mutation_rate,omitzero"`
	ConnectionCreationRate int     `json:"connection_creation_rate,omitzero"`
}

// Quota is one limit, such as a client id's producer_byte_rate.
type Quota struct {
	QuotaOwner
	Key   string  `json:"key"`
	Value float64 `json:"value"`
}

// Quotas lists every quota that is set.
func (c *Cluster) Quotas() []Quota {
	c.t.Helper()
	return ask[[]Quota](c, "quotas", nil)
}

// SetQuota makes the brokers throttle these clients once they pass the limits.
func (c *Cluster) SetQuota(owner QuotaOwner, limits QuotaLimits) []Quota {
	c.t.Helper()
	return ask[[]Quota](c, "set_quota", with(with(params{}, owner), limits))
}

// DeleteQuota deletes the owner's quotas with these keys, or all of them, and returns those that it had.
func (c *Cluster) DeleteQuota(owner QuotaOwner, keys ...string) []Quota {
	c.t.Helper()
	if len(keys) == 0 {
		return ask[[]Quota](c, "delete_quota", with(params{}, owner))
	}
	var deleted []Quota
	for _, key := range keys {
		deleted = append(deleted, ask[[]Quota](c, "delete_quota", with(params{"key": key}, owner))...)
	}
	return deleted
}
