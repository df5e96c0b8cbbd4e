package billing

import (
	"os"
	"testing"
	"time"

	"mqhost.local/mqhost"
)

func TestFails(t *testing.T) {
	kafka := mqhost.Start(t)
	kafka.Broker(2).Kill()
	kafka.Inject(mqhost.LostReply{API: "Produce"}).Clear()
	kafka.DeleteTopic("absent") // The driver expects the failure on this line.
}

func TestHangs(t *testing.T) {
	kafka := mqhost.Start(t, mqhost.WithBrokers(1))
	kafka.RunApp([]string{"sleep", "600"})
	if err := os.WriteFile(os.Getenv("DATA_DIR_FILE"), []byte(kafka.DataDir()+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	time.Sleep(10 * time.Minute)
}

func TestStartsTwice(t *testing.T) {
	mqhost.Start(t)
	t.Run("inner", func(t *testing.T) { mqhost.Start(t) })
}

func TestPausesWithItsTurn(t *testing.T) {
	mqhost.Start(t)
	t.Parallel()
}

func TestWaitsForThatTurn(t *testing.T) {
	mqhost.Start(t)
}
