package mqhost

import "strconv"

// An Option describes the cluster that [Start] gives. Without any, it has three brokers, and the topics and
// settings of the nearest mqhost.toml.
type Option func(*settings)

type settings struct {
	arguments   []string
	keepClients bool
}

// WithArguments passes any of `mqhost up`'s options, such as "--timings=kafka".
func WithArguments(arguments ...string) Option {
	return func(s *settings) { s.arguments = append(s.arguments, arguments...) }
}

// WithBrokers sets the number of brokers.
func WithBrokers(count int) Option { return WithArguments("--brokers=" + strconv.Itoa(count)) }

// WithTopics creates topics, each given as NAME[:PARTITIONS[:REPLICATION]].
func WithTopics(topics ...string) Option {
	return func(s *settings) {
		for _, topic := range topics {
			s.arguments = append(s.arguments, "--topic="+topic)
		}
	}
}

// WithConfig sets a broker setting, by Kafka's name.
func WithConfig(name, value string) Option { return WithArguments("--config=" + name + "=" + value) }

// WithConfigFile reads an mqhost.toml, a Compose file, a server.properties or a .env file.
func WithConfigFile(path string) Option { return WithArguments("--config-file=" + path) }

// WithSchemaRegistry runs a Schema Registry.
func WithSchemaRegistry() Option { return WithArguments("--schema-registry") }

// WithTLS requires TLS, with certificates from a private CA.
func WithTLS() Option { return WithArguments("--tls") }

// WithOAuth runs a token endpoint, whose clients are the users of [WithUser].
func WithOAuth() Option { return WithArguments("--oauth") }

// WithUser requires a login, and adds this user.
func WithUser(name, password string) Option { return WithArguments("--user=" + name + ":" + password) }

// KeepClients is for an app that stays connected from test to test. The addresses stay, and topics are
// trimmed instead of reset. Such tests cannot be parallel.
func KeepClients() Option { return func(s *settings) { s.keepClients = true } }

// Ptr is for optional fields in which 0 has a meaning, such as a partition. From Go 1.26, new(0) does the same.
func Ptr[T any](value T) *T { return &value }
