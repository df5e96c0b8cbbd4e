package billing

import (
	"slices"
	"testing"
	"time"

	"mqhost.local/mqhost"
)

func start(t *testing.T) *mqhost.Cluster {
	t.Parallel()
	return mqhost.Start(t, mqhost.WithTopics("orders:1:3"))
}

func place(t *testing.T, kafka *mqhost.Cluster, id string) {
	t.Helper()
	if err := PlaceOrder(t.Context(), kafka.Addresses(), id); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestALostReplyDoesNotDoubleAnOrder(t *testing.T) {
	kafka := start(t)
	fault := kafka.Inject(mqhost.LostReply{API: "Produce", Times: 1})
	place(t, kafka, "42")
	expect(t, mqhost.Values(kafka.Records("orders")), "42")
	if fault.Hits() != 1 {
		t.Fatal("no reply was lost")
	}
}

func TestOrdersSurviveTheirLeader(t *testing.T) {
	kafka := start(t)
	place(t, kafka, "1")
	kafka.Broker(kafka.Partition("orders", 0).Leader).Kill()
	place(t, kafka, "2")
	expect(t, mqhost.Values(kafka.Records("orders")), "1", "2")
}

// bill runs the app until the test ends, and gives its invoices.
func bill(t *testing.T, kafka *mqhost.Cluster) chan string {
	brokers, invoices, ended := kafka.Addresses(), make(chan string, 10), make(chan error)
	go func() { ended <- Bill(t.Context(), brokers, func(order string) { invoices <- order }) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return invoices
}

// A happy path, for `mqhost explore` to disturb.
func TestEachOrderIsBilledOnce(t *testing.T) {
	kafka := start(t)
	invoices := bill(t, kafka)
	place(t, kafka, "1")
	place(t, kafka, "2")
	kafka.WaitUntilConsumed(t.Context(), "billing")
	expect(t, mqhost.Values(kafka.Records("orders")), "1", "2")
	expect(t, []string{<-invoices, <-invoices}, "1", "2")
}

func TestARedeliveredOrderIsBilledOnce(t *testing.T) {
	kafka := start(t)
	invoices := bill(t, kafka)
	kafka.Produce("orders", "1")
	kafka.WaitUntilConsumed(t.Context(), "billing")
	kafka.Redeliver("billing", 1)
	kafka.WaitUntilConsumed(t.Context(), "billing")
	kafka.Produce("orders", "2")
	expect(t, []string{<-invoices, <-invoices}, "1", "2")
}

func TestOrdersExpireAfterAWeek(t *testing.T) {
	kafka := start(t)
	place(t, kafka, "old")
	kafka.AdvanceTime(8 * 24 * time.Hour)
	place(t, kafka, "new")
	expect(t, mqhost.Values(kafka.Records("orders")), "new")
}
