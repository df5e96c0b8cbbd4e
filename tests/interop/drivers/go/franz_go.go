package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func franzOptions(options ...kgo.Opt) []kgo.Opt {
	options = append(options,
		kgo.SeedBrokers(servers...),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
		// By default a new leader is looked for only every five seconds.
		kgo.MetadataMinAge(250*time.Millisecond),
	)
	if file, ok := settings["ssl.ca.location"]; ok {
		authorities := x509.NewCertPool()
		authorities.AppendCertsFromPEM(must(os.ReadFile(file)))
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: authorities}))
	}
	if mechanism, ok := settings["sasl.mechanism"]; ok {
		user, password := settings["sasl.username"], settings["sasl.password"]
		options = append(options, kgo.SASL(map[string]sasl.Mechanism{
			"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
			"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
			"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
		}[mechanism]))
	}
	return options
}

func franzAdmin() *kadm.Client {
	return must(kadm.NewOptClient(franzOptions()...))
}

var franzCommands = map[string]func(){
	"produce": func() {
		client := must(kgo.NewClient(franzOptions()...))
		for key, value := range inputRecords {
			record := &kgo.Record{Topic: topic, Key: key, Value: value}
			client.Produce(background, record, func(_ *kgo.Record, err error) { check(err) })
		}
		check(client.Flush(background))
	},

	"consume": func() {
		client := must(kgo.NewClient(franzOptions(
			kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.AutoCommitInterval(200*time.Millisecond),
		)...))
		defer client.Close()
		for fetches := client.PollFetches(stopping); stopping.Err() == nil; fetches = client.PollFetches(stopping) {
			check(fetches.Err())
			fetches.EachRecord(func(record *kgo.Record) { show(record.Key, record.Value) })
		}
		check(client.CommitUncommittedOffsets(background))
	},

	"share": func() {
		client := must(kgo.NewClient(franzOptions(
			kgo.ShareGroup(group), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(500*time.Millisecond),
		)...))
		defer client.Close()
		for fetches := client.PollFetches(stopping); stopping.Err() == nil; fetches = client.PollFetches(stopping) {
			fetches.EachRecord(func(record *kgo.Record) {
				delivery := fmt.Sprintf("%s:%d", record.Key, record.DeliveryCount())
				fmt.Println(delivery)
				switch delivery {
				case "bad:1":
					record.Ack(kgo.AckReject)
				case "flaky:1":
					record.Ack(kgo.AckRelease)
				default:
					record.Ack(kgo.AckAccept)
				}
			})
		}
	},

	"copy": func() {
		session := must(kgo.NewGroupTransactSession(franzOptions(
			kgo.TransactionalID(group), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic),
			kgo.FetchMaxWait(500*time.Millisecond),
		)...))
		defer session.Close()
		// A session rewinds when it aborts, so the records to commit come from the next poll.
		for end := kgo.TryAbort; ; end = !end {
			fetches := session.PollFetches(stopping)
			if stopping.Err() != nil {
				return
			}
			check(fetches.Err())
			check(session.Begin())
			var copies []*kgo.Record
			for _, record := range fetches.Records() {
				copies = append(copies, &kgo.Record{Topic: target, Key: record.Key, Value: record.Value})
			}
			check(session.ProduceSync(background, copies...).FirstErr())
			must(session.End(background, end))
		}
	},

	"create": func() {
		admin := franzAdmin()
		must(admin.CreateTopic(background, 2, -1, map[string]*string{"retention.ms": &firstRetention}, topic))
		check(must(admin.UpdatePartitions(background, 4, topic)).Error())
		changes := []kadm.AlterConfig{{Name: "retention.ms", Value: &secondRetention}}
		check(must(admin.AlterTopicConfigs(background, changes, topic))[0].Err)
	},

	"describe": func() {
		admin := franzAdmin()
		fmt.Println("partitions", len(must(admin.ListTopics(background, topic))[topic].Partitions))
		for _, config := range must(admin.DescribeTopicConfigs(background, topic))[0].Configs {
			fmt.Println(config.Key, config.MaybeValue())
		}
		for name := range must(admin.ListGroups(background)) {
			fmt.Println("group", name)
		}
	},

	"delete": func() { must(franzAdmin().DeleteTopic(background, topic)) },
}
