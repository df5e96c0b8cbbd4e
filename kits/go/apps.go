package mqhost

import "context"

// An App is a process under test. It ends with the test.
type App struct {
	ID      int
	cluster *Cluster
}

// AppOptions are for [Cluster.RunApp].
type AppOptions struct {
	Env map[string]string `json:"env,omitzero"`
	Cwd string            `json:"cwd,omitzero"`
}

// RunApp starts a program with its arguments. It gets KAFKA_BOOTSTRAP_SERVERS and `mqhost run`'s other variables.
func (c *Cluster) RunApp(command []string, options ...AppOptions) *App {
	c.t.Helper()
	return &App{ask[App](c, "run_app", with(params{"command": command}, options...)).ID, c}
}

// Apps are those started since the last reset, running or not, oldest first.
func (c *Cluster) Apps() []*App {
	c.t.Helper()
	apps := ask[[]*App](c, "apps", nil)
	for _, app := range apps {
		app.cluster = c
	}
	return apps
}

// Wait returns the exit code once the app has ended by itself.
func (a *App) Wait(ctx context.Context) int {
	a.cluster.t.Helper()
	return wait[int](ctx, a.cluster, "app.wait", params{"id": a.ID})
}

// Stop sends SIGTERM, and waits. What is left at the context's deadline, or else after 10 s, is killed.
func (a *App) Stop(ctx context.Context) {
	a.cluster.t.Helper()
	wait[any](ctx, a.cluster, "app.stop", params{"id": a.ID})
}

// Kill ends the app and its children with SIGKILL, as a crash would.
func (a *App) Kill() {
	a.cluster.t.Helper()
	a.cluster.do("app.kill", params{"id": a.ID})
}

// Start starts the app again, unless it runs. It returns before the app is ready.
func (a *App) Start() {
	a.cluster.t.Helper()
	a.cluster.do("app.start", params{"id": a.ID})
}

// Restart stops the app cleanly, and starts it again.
func (a *App) Restart() {
	a.cluster.t.Helper()
	a.cluster.do("app.restart", params{"id": a.ID})
}

// Close kills the app for good. Output can still be read.
func (a *App) Close() {
	a.cluster.t.Helper()
	a.cluster.do("app.close", params{"id": a.ID})
}

// Command is what the app runs, as a shell would take it.
func (a *App) Command() string {
	a.cluster.t.Helper()
	return ask[string](a.cluster, "app.command", params{"id": a.ID})
}

// IsRunning tells whether the app's process exists.
func (a *App) IsRunning() bool {
	a.cluster.t.Helper()
	return ask[bool](a.cluster, "app.is_running", params{"id": a.ID})
}

// PID is 0 while the app is not running.
func (a *App) PID() int {
	a.cluster.t.Helper()
	return ask[int](a.cluster, "app.pid", params{"id": a.ID})
}

// ExitCode is nil while the app runs. A negative number is the signal that ended it.
func (a *App) ExitCode() *int {
	a.cluster.t.Helper()
	return ask[*int](a.cluster, "app.exit_code", params{"id": a.ID})
}

// Output is the last 256 KiB of the app's stdout and stderr, over all its starts.
func (a *App) Output() string {
	a.cluster.t.Helper()
	return ask[string](a.cluster, "app.output", params{"id": a.ID})
}
