package mqhost

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"
)

// Under `mqhost run` and `mqhost explore` there is one cluster, and begin_test waits for the test that has it.
// This file finds the two cases in which that test would never end, so that the wait fails at once.

// The tests that have the cluster: each one's goroutine, as a stack trace heads it, by the test's name.
var holders sync.Map

func awaitTurn(name string, begin func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go func() {
		for ctx.Err() == nil {
			if err := deadlock(name); err != nil {
				cancel(err)
			}
			time.Sleep(time.Second)
		}
	}()
	if err := begin(ctx); err != nil {
		if cause := context.Cause(ctx); cause != nil {
			return cause
		}
		return err
	}
	goroutine, _, _ := strings.Cut(stacks(false), "[")
	holders.Store(name, goroutine)
	return nil
}

func deadlock(waiting string) error {
	const only = "`mqhost run` and `mqhost explore` have one cluster"
	for name, goroutine := range holders.Range {
		if strings.HasPrefix(waiting+"/", name.(string)+"/") {
			return fmt.Errorf("%s, and %s has it already. Use that one", only, name)
		}
		_, stack, _ := strings.Cut(stacks(true), "\n"+goroutine.(string))
		if stack, _, _ = strings.Cut(stack, "\n\n"); strings.Contains(stack, "testing.(*T).Parallel(") {
			return fmt.Errorf("%s, and %s is paused with it. Call t.Parallel before mqhost.Start", only, name)
		}
	}
	return nil
}

func stacks(all bool) string {
	size := 64
	if all {
		size = 4 << 20
	}
	buffer := make([]byte, size)
	return string(buffer[:runtime.Stack(buffer, all)])
}
