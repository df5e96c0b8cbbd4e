package mqhost

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
)

// Before another cluster starts, idle ones beyond this number end. Each holds several processes.
const maxIdle = 3

// A lease is a control process that one test at a time uses. Tests with the same key share it in turn.
type lease struct {
	*control
	key         string
	keepClients bool
}

var pool struct {
	sync.Mutex
	idle []lease // The longest idle comes first.
}

func acquire(ctx context.Context, chosen settings) (lease, error) {
	directory, err := os.Getwd() // It decides which mqhost.toml is read.
	if err != nil {
		return lease{}, err
	}
	key := fmt.Sprintf("%q %q %q %t", executable(), directory, chosen.arguments, chosen.keepClients)

	pool.Lock()
	pool.idle = slices.DeleteFunc(pool.idle, lease.hasEnded)
	if found, ok := takeIdle(func(each lease) bool { return each.key == key }); ok {
		pool.Unlock()
		return found, nil
	}
	if len(pool.idle) > maxIdle {
		if oldest, ok := takeIdle(func(each lease) bool { return !each.keepClients }); ok {
			go oldest.close()
		}
	}
	pool.Unlock()

	started, err := launch(ctx, chosen.arguments)
	return lease{started, key, chosen.keepClients}, err
}

// takeIdle needs the pool's lock.
func takeIdle(fits func(lease) bool) (lease, bool) {
	index := slices.IndexFunc(pool.idle, fits)
	if index < 0 {
		return lease{}, false
	}
	found := pool.idle[index]
	pool.idle = slices.Delete(pool.idle, index, index+1)
	return found, true
}

func (l lease) release() {
	// A cancelled call that is still running could act on the next test, so that test gets another cluster.
	// Clients that stay connected need the same addresses, so their cluster is never replaced.
	if l.isBusy() && !l.keepClients {
		go l.close()
		return
	}
	pool.Lock()
	defer pool.Unlock()
	pool.idle = append(pool.idle, l)
}
