package mqhost

import (
	"context"
	"strings"
	"time"
)

// ClientSettings is all that a client needs, with any CA and login.
type ClientSettings struct {
	BootstrapServers  string            `json:"bootstrap_servers"`
	SchemaRegistryURL string            `json:"schema_registry_url"`
	OAuthTokenURL     string            `json:"oauth_token_url"`
	Librdkafka        map[string]string `json:"librdkafka"`
	Java              map[string]string `json:"java"`
	Env               map[string]string `json:"env"`
}

// BootstrapServers is every broker's address, joined by commas. It differs from test to test.
func (c *Cluster) BootstrapServers() string {
	c.t.Helper()
	return ask[string](c, "bootstrap_servers", nil)
}

// Addresses is BootstrapServers as a list, which is how Go's clients take it.
func (c *Cluster) Addresses() []string {
	c.t.Helper()
	return strings.Split(c.BootstrapServers(), ",")
}

// ClientSettings gives the addresses, and any CA and login.
func (c *Cluster) ClientSettings() ClientSettings {
	c.t.Helper()
	return ask[ClientSettings](c, "client_settings", nil)
}

// ClientConfig gives librdkafka's settings, as for confluent-kafka-go.
func (c *Cluster) ClientConfig() map[string]string {
	c.t.Helper()
	return ask[map[string]string](c, "client_config", nil)
}

// SchemaRegistryURL needs [WithSchemaRegistry].
func (c *Cluster) SchemaRegistryURL() string {
	c.t.Helper()
	return ask[string](c, "schema_registry_url", nil)
}

// OAuthTokenURL is the token endpoint's address. It needs [WithOAuth].
func (c *Cluster) OAuthTokenURL() string {
	c.t.Helper()
	return ask[string](c, "oauth_token_url", nil)
}

// SchemaRegistryConfig gives the registry's URL, and any CA and login.
func (c *Cluster) SchemaRegistryConfig() map[string]string {
	c.t.Helper()
	return ask[map[string]string](c, "schema_registry_config", nil)
}

// ClusterID is the id that clients see.
func (c *Cluster) ClusterID() string {
	c.t.Helper()
	return ask[string](c, "cluster_id", nil)
}

// DataDir is what to give the command line as --data-dir.
func (c *Cluster) DataDir() string {
	c.t.Helper()
	return ask[string](c, "data_dir", nil)
}

// AdvanceTime acts as if that long had passed: retention, compaction and timeouts catch up.
func (c *Cluster) AdvanceTime(by time.Duration) {
	c.t.Helper()
	c.do("advance_time", params{"milliseconds": float64(by) / float64(time.Millisecond)})
}

// Reset brings back the state just after the start. Each test begins with one.
func (c *Cluster) Reset() {
	c.t.Helper()
	c.do("reset", nil)
}

// Stop ends the cluster, and removes its data.
func (c *Cluster) Stop() {
	c.t.Helper()
	c.do("stop", nil)
}

// Start starts an empty cluster after Stop, on new ports.
func (c *Cluster) Start() {
	c.t.Helper()
	c.do("start", nil)
}

// WaitUntilHealthy waits until every broker is up and every ISR is full.
func (c *Cluster) WaitUntilHealthy(ctx context.Context) {
	c.t.Helper()
	wait[any](ctx, c, "wait_until_healthy", params{})
}
