// The drivers' command line for the Go clients. The first argument names the client.
package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

var (
	settings             = map[string]string{}
	servers              []string
	topic, target, group string

	background  = context.Background()
	stopping, _ = signal.NotifyContext(background, syscall.SIGTERM)

	firstRetention, secondRetention = "1000000", "2000000"
)

func main() {
	for _, argument := range os.Args[3:] {
		name, value, _ := strings.Cut(argument, "=")
		settings[name] = value
	}
	servers = strings.Split(settings["bootstrap.servers"], ",")
	topic, target, group = settings["topic"], settings["target"], settings["group"]
	clients := map[string]map[string]func(){
		"franz-go": franzCommands,
		"sarama":   saramaCommands,
		"kafka-go": kafkaGoCommands,
		"sr":       {"registry": franzRegistry},
	}
	clients[os.Args[1]][os.Args[2]]()
}

func inputRecords(yield func(key, value []byte) bool) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		key, value, _ := strings.Cut(lines.Text(), ":")
		if !yield([]byte(key), []byte(value)) {
			return
		}
	}
}

func show(key, value []byte) {
	fmt.Printf("%s:%s\n", key, value)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](result T, err error) T {
	check(err)
	return result
}
