// Package mqhost gives a test a real Kafka cluster that it can break.
//
//	kafka := mqhost.Start(t, mqhost.WithTopics("orders"))
//	kafka.Inject(mqhost.LostReply{API: "Produce", Times: 1})
//	placeOrder(kafka.Addresses(), 42)
//	records := kafka.Records("orders")
//
// A call returns once its effect is visible to clients. If it fails, it fails the test, as [testing.T.Fatal]
// does. To get the error instead, or to call from another goroutine, use [Cluster.Try].
//
// A wait takes a context. It lasts until the context's deadline, or for 30 s if there is none.
package mqhost

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

// How long a stuck cluster may hold up the end of a test.
const cleanupTimeout = time.Minute

// A Cluster belongs to one test, until that test's cleanups have run.
type Cluster struct {
	t        testing.TB
	control  *control
	ctx      context.Context
	testOver context.Context
	isTrying bool
}

// Start gives the test a clean cluster, and logs its events and findings if the test fails.
//
// Tests with the same options share a cluster, which is reset in between. Tests that run in parallel get one
// each. Under `mqhost run` and `mqhost explore` there is only one, so they take turns. Call t.Parallel before
// Start, or the test would keep its turn while it is paused.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	var chosen settings
	for _, option := range options {
		option(&chosen)
	}
	leased, err := acquire(t.Context(), chosen)
	if err != nil {
		t.Fatalf("mqhost: %v", err)
	}
	begin := func(ctx context.Context) error {
		return leased.call(ctx, "begin_test", params{"keep_clients": chosen.keepClients}, nil)
	}
	if leased.attached {
		err = awaitTurn(t.Name(), begin)
	} else {
		err = begin(t.Context())
	}
	if err != nil {
		leased.close() // A begin_test that still waits would take a turn that no test gives back.
		t.Fatalf("mqhost: %v", err)
	}
	// Not t.Context, which ends before the cleanups of the test, and those may still need the cluster.
	testOver, endTest := context.WithCancel(context.Background())
	t.Cleanup(func() {
		t.Helper()
		endTest()
		holders.Delete(t.Name())
		finish(t, leased)
	})
	return &Cluster{t: t, control: leased.control, ctx: context.Background(), testOver: testOver}
}

func finish(t testing.TB, leased lease) {
	t.Helper()
	defer leased.release()
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	var report string
	if t.Failed() && leased.call(ctx, "report", nil, &report) == nil && report != "" {
		t.Log("\n" + report)
	}
	if err := leased.call(ctx, "end_test", nil, nil); err != nil {
		t.Errorf("mqhost: end_test: %v", err)
	}
}

// failure carries an error from a call up to Try.
type failure struct{ error }

// Try runs calls under a context, and returns the first error instead of failing the test. Any goroutine may
// use it. The Cluster that calls gets, and the handles that come from it, are valid only inside calls.
//
//	err := kafka.Try(ctx, func(kafka *mqhost.Cluster) { kafka.Broker(1).Kill() })
func (c *Cluster) Try(ctx context.Context, calls func(*Cluster)) (err error) {
	defer func() {
		switch recovered := recover().(type) {
		case nil:
		case failure:
			err = recovered.error
		default:
			panic(recovered)
		}
	}()
	trying := *c
	trying.ctx, trying.isTrying = ctx, true
	calls(&trying)
	return nil
}

// Call sends any method of `mqhost control`, and decodes its JSON into result unless that is nil.
func (c *Cluster) Call(ctx context.Context, method string, parameters, result any) error {
	if c.testOver.Err() != nil { // The cluster may be another test's by now.
		return fmt.Errorf("%w: the test that started this cluster has ended", ErrNotRunning)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.testOver, cancel)()
	return c.control.call(ctx, method, parameters, result)
}

func (c *Cluster) check(method string, err error) {
	c.t.Helper()
	if err == nil {
		return
	}
	err = fmt.Errorf("mqhost: %s: %w", method, err)
	if c.isTrying {
		panic(failure{err})
	}
	c.t.Fatal(err)
}

func (c *Cluster) do(method string, parameters params) {
	c.t.Helper()
	c.check(method, c.Call(c.ctx, method, parameters, nil))
}

func ask[T any](c *Cluster, method string, parameters params) (result T) {
	c.t.Helper()
	c.check(method, c.Call(c.ctx, method, parameters, &result))
	return result
}

// wait leaves deadlines to the cluster, whose message says what was still missing.
func wait[T any](ctx context.Context, c *Cluster, method string, parameters params) (result T) {
	c.t.Helper()
	patient, cancel := context.WithCancel(context.Background())
	defer cancel()
	var timeouts []float64
	for _, each := range []context.Context{ctx, c.ctx} {
		if deadline, has := each.Deadline(); has {
			timeouts = append(timeouts, max(0, time.Until(deadline).Seconds()))
			parameters["timeout"] = slices.Min(timeouts)
		}
		passOnCancellation := func() {
			if errors.Is(each.Err(), context.Canceled) {
				cancel()
			}
		}
		passOnCancellation()
		defer context.AfterFunc(each, passOnCancellation)()
	}
	c.check(method, c.Call(patient, method, parameters, &result))
	return result
}

type params map[string]any

// with adds the options' fields to the parameters, under their JSON names.
func with[T any](parameters params, options ...T) params {
	for _, each := range options {
		var fields map[string]json.RawMessage
		encoded, err := json.Marshal(each)
		if err != nil || json.Unmarshal(encoded, &fields) != nil {
			parameters["options"] = each // The call will fail to encode it too, and say why.
		}
		for name, value := range fields {
			parameters[name] = value
		}
	}
	return parameters
}

func last[T any](options []T) (chosen T) {
	if len(options) > 0 {
		return options[len(options)-1]
	}
	return chosen
}
