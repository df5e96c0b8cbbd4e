// An ordinary app's test suite, which knows nothing of mqhost but KAFKA_BOOTSTRAP_SERVERS.
package chaos

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var duration = flag.Duration("duration", 15*time.Second, "how long to place orders for")

func connect(t *testing.T, options ...kgo.Opt) *kgo.Client {
	servers := strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(servers...), kgo.MetadataMinAge(time.Second))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestEveryOrderArrivesOnceAndInOrder(t *testing.T) {
	const customers = 10
	producer, placed := connect(t, kgo.DefaultProduceTopic("orders")), 0
	for end := time.Now().Add(*duration); time.Now().Before(end); placed++ {
		order := kgo.KeyStringRecord(strconv.Itoa(placed%customers), strconv.Itoa(placed))
		producer.Produce(t.Context(), order, func(_ *kgo.Record, err error) {
			if err != nil {
				t.Errorf("an order was refused: %v", err)
			}
		})
		time.Sleep(2 * time.Millisecond)
	}
	if err := producer.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}

	consumer := connect(t, kgo.ConsumeTopics("orders"))
	var received [customers]int
	for total := 0; total < placed; {
		for _, order := range consumer.PollFetches(t.Context()).Records() {
			customer, _ := strconv.Atoi(string(order.Key))
			if want := strconv.Itoa(customer + customers*received[customer]); string(order.Value) != want {
				t.Fatalf("customer %d: got order %s, want %s", customer, order.Value, want)
			}
			received[customer]++
			total++
		}
	}
}
