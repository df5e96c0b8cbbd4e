// Package billing is a small Kafka app: it makes one invoice for each order.
package billing

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func connect(brokers []string, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options,
		kgo.SeedBrokers(brokers...),
		kgo.MetadataMinAge(100*time.Millisecond), // So that it finds a new leader soon.
	)...)
}

// PlaceOrder writes an order, and returns once Kafka has it.
func PlaceOrder(ctx context.Context, brokers []string, id string) error {
	client, err := connect(brokers)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte(id)}).FirstErr()
}

// Bill invoices orders until the context ends.
func Bill(ctx context.Context, brokers []string, invoice func(order string)) error {
	client, err := connect(brokers,
		kgo.ConsumerGroup("billing"),
		kgo.ConsumeTopics("orders"),
		kgo.AutoCommitInterval(100*time.Millisecond),
		kgo.HeartbeatInterval(200*time.Millisecond),
		kgo.FetchMaxWait(100*time.Millisecond),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	billed := map[string]bool{} // Kafka may deliver an order twice.
	for ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
			if order := string(record.Value); !billed[order] {
				billed[order] = true
				invoice(order)
			}
		})
	}
	return nil
}
