// A service that writes one receipt for each payment, and its test. The test runs it in a goroutine and uses
// plain clients, so the explorer has only the flow of records to tell the test's clients from the app's.
package receipts

import (
	"context"
	"flag"
	"log"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var form = flag.String("form", "", "buggy or fixed")

func connect(options ...kgo.Opt) *kgo.Client {
	servers := kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...)
	client, err := kgo.NewClient(append(options, servers, kgo.MetadataMinAge(100*time.Millisecond))...)
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func serve(ctx context.Context) {
	options := []kgo.Opt{
		kgo.ConsumerGroup("receipts"), kgo.ConsumeTopics("payments"), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(200 * time.Millisecond), kgo.DefaultProduceTopic("receipts"),
	}
	if *form == "buggy" {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	client, done := connect(options...), map[string]bool{}
	defer client.Close()
	for ctx.Err() == nil {
		for _, payment := range client.PollFetches(ctx).Records() {
			if id := string(payment.Value); !done[id] {
				if err := client.ProduceSync(ctx, kgo.StringRecord(id)).FirstErr(); err != nil {
					log.Print(err)
					return
				}
				done[id] = true
			}
			if err := client.CommitRecords(ctx, payment); err != nil {
				log.Print("The payment will come again: ", err)
			}
		}
	}
}

func TestEachPaymentGetsOneReceipt(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	payments, till := []string{"41", "42", "43"}, connect(kgo.DefaultProduceTopic("payments"))
	for _, id := range payments {
		if err := till.ProduceSync(ctx, kgo.StringRecord(id)).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	go serve(ctx)

	reader, receipts := connect(kgo.ConsumeTopics("receipts")), []string{}
	for !slices.Contains(receipts, "43") && ctx.Err() == nil {
		for _, receipt := range reader.PollFetches(ctx).Records() {
			receipts = append(receipts, string(receipt.Value))
		}
	}
	if !slices.Equal(receipts, payments) {
		t.Fatalf("expected %v, got %v", payments, receipts)
	}
}
