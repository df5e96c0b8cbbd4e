package mqhost_test

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"mqhost.local/mqhost"
)

var orders = mqhost.WithTopics("orders:1")

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func TestTestsInTurnShareOneClusterThatIsReset(t *testing.T) {
	var first *mqhost.Cluster
	var id string
	t.Run("breaks it", func(t *testing.T) {
		first = mqhost.Start(t, orders)
		id = first.ClusterID()
		first.Produce("orders", "old")
		first.Broker(1).Kill()
		t.Cleanup(func() { equal(t, len(first.WaitForRecords(context.Background(), "orders", 1)), 1) })
	})
	t.Run("gets it clean", func(t *testing.T) {
		kafka := mqhost.Start(t, orders)
		equal(t, kafka.ClusterID(), id)
		equal(t, len(kafka.Records("orders")), 0)
		err := first.Try(t.Context(), func(stale *mqhost.Cluster) { stale.Broker(1).Kill() })
		equal(t, errors.Is(err, mqhost.ErrNotRunning), true)
		equal(t, kafka.Broker(1).State(), "up")
	})
}

func TestTestsThatOverlapDoNotDisturbEachOther(t *testing.T) {
	var written, ended sync.WaitGroup
	written.Add(2)
	for _, name := range []string{"a", "b"} {
		ended.Add(1)
		go func() { // Not t.Parallel, which -parallel=1 would keep from overlapping.
			defer ended.Done()
			t.Run(name, func(t *testing.T) {
				done := sync.OnceFunc(written.Done)
				defer done()
				kafka := mqhost.Start(t, orders)
				kafka.Produce("orders", name)
				done()
				written.Wait()
				equal(t, mqhost.Values(kafka.Records("orders")), []string{name})
			})
		}()
	}
	ended.Wait()
}

func TestRecordsKeepTheirBytes(t *testing.T) {
	kafka := mqhost.Start(t, orders)
	when := time.Now().Truncate(time.Millisecond)
	headers := []mqhost.Header{{Key: "a", Value: []byte{0xff}}, {Key: "a"}, {Key: "é", Value: []byte{}}}
	written := kafka.Produce("orders", "\xff\x00", mqhost.ProduceOptions{
		Key: "ké", Headers: headers, Timestamp: when, Partition: mqhost.Ptr(0),
	})
	want := mqhost.Record{Topic: "orders", Timestamp: when, Key: []byte("ké"), Value: []byte("\xff\x00"), Headers: headers}
	equal(t, written, want)
	equal(t, kafka.Produce("orders", nil).Value, nil)
	kafka.ProduceMany("orders", []any{"", map[string]int{"n": 1}, []byte{0xfe}}, mqhost.ProduceOptions{Key: []int{1, 2, 3}})
	records := kafka.WaitForRecords(t.Context(), "orders", 5)
	equal(t, records[0], want)
	equal(t, records[2].Value, []byte{})
	equal(t, mqhost.Values(records[3:]), []string{`{"n":1}`, "\xfe"})
	equal(t, string(records[4].Key), "3")
}

func TestErrorsKeepTheirKindAndWaitsFollowTheirContext(t *testing.T) {
	kafka := mqhost.Start(t, orders)
	err := kafka.Try(t.Context(), func(kafka *mqhost.Cluster) { kafka.Inject(mqhost.LostReply{API: "Produse"}) })
	equal(t, errors.Is(err, mqhost.ErrConfig) && strings.Contains(err.Error(), "Produce"), true)

	soon, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err = kafka.Try(soon, func(kafka *mqhost.Cluster) { kafka.WaitForRecords(soon, "orders", 1) })
	equal(t, errors.Is(err, mqhost.ErrWaitTimeout) && errors.Is(err, context.DeadlineExceeded), true)

	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		result <- kafka.Try(t.Context(), func(kafka *mqhost.Cluster) { kafka.WaitForRecords(ctx, "orders", 2) })
	}()
	kafka.Produce("orders", "a wait holds up no other call")
	cancel()
	equal(t, errors.Is(<-result, context.Canceled), true)
}

func TestEveryFaultCanBeArmed(t *testing.T) {
	kafka := mqhost.Start(t, orders)
	for _, fault := range []mqhost.Fault{
		mqhost.LostReply{API: "Produce", Topic: "orders", Partition: mqhost.Ptr(0), Broker: mqhost.Ptr(1), After: 1, Times: 1},
		mqhost.Disconnect{Rate: 0.5, Seed: mqhost.Ptr(0), ClientID: "app", Group: "g", TransactionalID: "x"},
		mqhost.ErrorReply{Error: "NOT_ENOUGH_REPLICAS"},
		mqhost.LateError{Error: "REQUEST_TIMED_OUT"},
		mqhost.Delay{Duration: 1500 * time.Millisecond},
		mqhost.LateRequest{Duration: time.Second},
		mqhost.HoldPartition{Topic: "orders"},
		mqhost.SmallFetches{},
		mqhost.SlowReplica{Broker: 2, Duration: time.Second},
		mqhost.DiskFull{Broker: 2},
	} {
		armed := kafka.Inject(fault, mqhost.InjectOptions{MayMiss: true})
		armed.Clear()
		equal(t, armed.Hits(), 0)
	}
	equal(t, strings.Contains(kafka.Report(), "Delay(seconds=1.5)"), true)
	equal(t, len(kafka.Findings()), 0)
}

func TestAdministration(t *testing.T) {
	kafka := mqhost.Start(t, orders)
	kafka.CreateTopic("audit", mqhost.TopicOptions{Partitions: 2, ReplicationFactor: 1, Config: map[string]any{"retention.ms": 60000}})
	equal(t, kafka.AddPartitions("audit", mqhost.Growth{Count: 1}), 3)
	kafka.Broker(kafka.Partition("audit", 0).Leader).Stop()
	equal(t, kafka.Partition("audit", 0).Leader, -1)
	for _, broker := range kafka.Brokers() {
		if broker.State() == "down" {
			broker.Start()
		}
	}
	kafka.WaitUntilHealthy(t.Context())
	equal(t, kafka.MoveLeader("orders", 0), kafka.Partition("orders", 0).Leader)

	kafka.ProduceMany("orders", []string{"a", "b", "c"})
	at := func(offset int64) []mqhost.PartitionOffset {
		return []mqhost.PartitionOffset{{Topic: "orders", Offset: offset}}
	}
	equal(t, kafka.Trim("orders", mqhost.Offset(1)), at(1))
	equal(t, kafka.Seek("g", mqhost.At(time.Now().Add(-time.Hour)), mqhost.SeekOptions{Topic: "orders"}), at(1))
	equal(t, kafka.Group("g").Lag, 2)
	equal(t, kafka.Seek("g", mqhost.End), at(3))
	equal(t, kafka.Redeliver("g", 1), at(2))
	equal(t, len(kafka.Snapshot().Brokers), 3)

	app := kafka.RunApp([]string{"sh", "-c", `echo "$A $KAFKA_BOOTSTRAP_SERVERS"; exit 3`}, mqhost.AppOptions{Env: map[string]string{"A": "b"}})
	equal(t, app.Wait(t.Context()), 3)
	equal(t, kafka.Apps()[0].Output(), "b "+kafka.BootstrapServers()+"\n")
}

func TestSchemasAndLogins(t *testing.T) {
	kafka := mqhost.Start(t, orders, mqhost.WithBrokers(1), mqhost.WithSchemaRegistry(), mqhost.WithUser("ann", "secret"),
		mqhost.WithConfig("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"))
	equal(t, kafka.ClientConfig()["sasl.username"], "ann")
	file := filepath.Join(t.TempDir(), "order.avsc")
	equal(t, os.WriteFile(file, []byte(`{"type":"record","name":"O","fields":[{"name":"n","type":"long"}]}`), 0o600), nil)
	id := kafka.RegisterSchema("orders-value", file)
	kafka.Produce("orders", map[string]int64{"n": 1<<53 + 1}, mqhost.ProduceOptions{Key: "k", Schema: "orders-value"})
	record := kafka.DecodedRecords("orders")[0]
	equal(t, []any{string(record.Key), string(record.Value), record.ValueSchemaID}, []any{"k", `{"n":9007199254740993}`, id})

	rules := kafka.CreateACLs("User:bob", "read", mqhost.ACLOptions{Topic: "orders"})
	equal(t, rules[0].ResourceName, "orders")
	equal(t, kafka.DeleteACLs("User:bob"), rules)

	shop := mqhost.QuotaOwner{User: mqhost.DefaultName, ClientID: "shop"}
	quotas := kafka.SetQuota(shop, mqhost.QuotaLimits{ProducerByteRate: 1024, RequestPercentage: 0.5})
	equal(t, kafka.Quotas(), quotas)
	equal(t, kafka.DeleteQuota(shop, "request_percentage"), quotas[1:])
	equal(t, kafka.DeleteQuota(shop), []mqhost.Quota{{QuotaOwner: shop, Key: "producer_byte_rate", Value: 1024}})
}

func TestOAuthGivesAUserAToken(t *testing.T) {
	kafka := mqhost.Start(t, orders, mqhost.WithBrokers(1), mqhost.WithOAuth(), mqhost.WithUser("ann", "secret"))
	equal(t, kafka.ClientSettings().OAuthTokenURL, kafka.OAuthTokenURL())
	equal(t, kafka.ClientConfig()["sasl.oauthbearer.token.endpoint.url"], kafka.OAuthTokenURL())
	reply, err := http.PostForm(kafka.OAuthTokenURL(), url.Values{
		"grant_type": {"client_credentials"}, "client_id": {"ann"}, "client_secret": {"secret"},
	})
	equal(t, err, nil)
	defer reply.Body.Close()
	equal(t, reply.StatusCode, http.StatusOK)
}
