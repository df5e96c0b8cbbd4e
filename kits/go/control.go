package mqhost

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

const (
	protocol    = 1
	exitTimeout = 30 * time.Second
	howToGet    = "Install it from a clone or a git URL, with `pipx install --force /path/to/mqhost` or " +
		"`pip install --upgrade git+URL`. If it is not on the PATH, set MQHOST_BIN to it."
)

// Kinds of [Error], for [errors.Is].
var (
	ErrConfig      = errors.New("mqhost: wrong parameter")
	ErrNotRunning  = errors.New("mqhost: not running")
	ErrWaitTimeout = errors.New("mqhost: wait timed out")
)

// Error is the cluster's answer to a call that failed.
type Error struct {
	Code    int    `json:"code"` // JSON-RPC's.
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Is tells the error's kind. A wait that timed out is also a [context.DeadlineExceeded].
func (e *Error) Is(target error) bool {
	switch e.Code {
	case -32602:
		return target == ErrConfig
	case -32001:
		return target == ErrNotRunning
	case -32002:
		return target == ErrWaitTimeout || target == context.DeadlineExceeded
	}
	return false
}

type reply struct {
	ID     int             `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
}

// control is one `mqhost control` process. It removes its cluster when its stdin closes, which happens
// however the test binary ends, so no TestMain is needed.
type control struct {
	command  *exec.Cmd
	attached bool // It drives the cluster of `mqhost run` or `mqhost explore`.

	writing sync.Mutex
	stdin   io.WriteCloser

	mutex   sync.Mutex
	lastID  int
	pending map[int]chan reply

	ended  chan struct{}
	stderr strings.Builder // Read it only after ended is closed.
}

func executable() string { return cmp.Or(os.Getenv("MQHOST_BIN"), "mqhost") }

func launch(ctx context.Context, arguments []string) (*control, error) {
	c := &control{
		command: exec.Command(executable(), append([]string{"control"}, arguments...)...),
		pending: map[int]chan reply{},
		ended:   make(chan struct{}),
	}
	c.command.Stderr, c.command.WaitDelay = &c.stderr, time.Second
	stdin, inError := c.command.StdinPipe()
	stdout, outError := c.command.StdoutPipe()
	if err := errors.Join(inError, outError); err != nil {
		return nil, err
	}
	if err := c.command.Start(); err != nil {
		return nil, fmt.Errorf("could not run mqhost (%w). %s", err, howToGet)
	}
	c.stdin = stdin
	go c.read(stdout)

	var version Version
	err := c.call(ctx, "version", nil, &version)
	if err == nil && version.Protocol >= protocol {
		c.attached = version.Attached
		return c, nil
	}
	c.close()
	switch {
	case err == nil:
		err = fmt.Errorf("mqhost %s is too old for this kit. %s", version.Version, howToGet)
	case c.command.ProcessState.ExitCode() == 2: // It does not know `control`, or one of the options.
		err = fmt.Errorf("%w\nUnless an option is wrong, mqhost is too old for this kit. %s", err, howToGet)
	}
	return nil, err
}

func (c *control) read(stdout io.Reader) {
	for lines := bufio.NewReader(stdout); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			break
		}
		var answer reply
		if json.Unmarshal(line, &answer) != nil {
			continue // A version manager's wrapper may print lines of its own.
		}
		c.mutex.Lock()
		// With no id, a request was refused unread, as one that is too long is. We cannot tell which.
		failsAll := answer.ID == 0 && answer.Error != nil
		for id, caller := range c.pending {
			if id == answer.ID || failsAll {
				delete(c.pending, id)
				caller <- answer
			}
		}
		c.mutex.Unlock()
	}
	_ = c.command.Wait() // Callers report the exit status.
	close(c.ended)
}

func (c *control) call(ctx context.Context, method string, parameters, result any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	encoded, err := json.Marshal(parameters)
	if err != nil {
		return err
	}
	answered := make(chan reply, 1)
	c.mutex.Lock()
	c.lastID++
	id := c.lastID
	c.pending[id] = answered
	c.mutex.Unlock()

	line, _ := json.Marshal(params{"jsonrpc": "2.0", "id": id, "method": method, "params": json.RawMessage(encoded)})
	c.writing.Lock()
	_, _ = c.stdin.Write(append(line, '\n')) // It fails only if the process has ended, which is reported below.
	c.writing.Unlock()

	select {
	case answer := <-answered:
		if answer.Error != nil {
			return answer.Error
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(answer.Result, result)
	case <-ctx.Done():
		return ctx.Err()
	case <-c.ended:
		said := strings.TrimSpace(c.stderr.String())
		return &Error{-32001, fmt.Sprintf("mqhost control has ended (%s). %s", c.command.ProcessState, said)}
	}
}

func (c *control) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *control) isBusy() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return len(c.pending) > 0
}

func (c *control) close() {
	_ = c.stdin.Close()
	select {
	case <-c.ended:
	case <-time.After(exitTimeout):
		_ = c.command.Process.Kill()
		<-c.ended
	}
}
