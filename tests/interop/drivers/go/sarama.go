package main

import (
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/IBM/sarama"
)

func saramaConfig() *sarama.Config {
	sarama.Logger = log.New(os.Stderr, "", log.Lmicroseconds)
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Compression = sarama.CompressionSnappy
	config.Producer.Retry.Max = 100
	return config
}

// saramaHandler is called with each record of a group's claims.
type saramaHandler func(sarama.ConsumerGroupSession, *sarama.ConsumerMessage)

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handle saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		handle(session, message)
	}
	return nil
}

func saramaConsume(handler saramaHandler) {
	consumer := must(sarama.NewConsumerGroup(servers, group, saramaConfig()))
	for stopping.Err() == nil {
		// Each call is one generation; sarama leaves it to the app to join again, after errors too.
		if err := consumer.Consume(stopping, []string{topic}, handler); err != nil {
			log.Print(err)
		}
	}
	check(consumer.Close())
}

func saramaAdmin() sarama.ClusterAdmin {
	return must(sarama.NewClusterAdmin(servers, saramaConfig()))
}

var saramaCommands = map[string]func(){
	"produce": func() {
		producer := must(sarama.NewAsyncProducer(servers, saramaConfig()))
		for key, value := range inputRecords {
			producer.Input() <- &sarama.ProducerMessage{
				Topic: topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value),
			}
		}
		check(producer.Close())
	},

	"consume": func() {
		saramaConsume(func(session sarama.ConsumerGroupSession, message *sarama.ConsumerMessage) {
			show(message.Key, message.Value)
			session.MarkMessage(message, "")
		})
	},

	"copy": func() {
		config := saramaConfig()
		config.Producer.Idempotent = true
		config.Producer.Transaction.ID = group
		config.Producer.Return.Successes = true
		config.Net.MaxOpenRequests = 1
		producer := must(sarama.NewSyncProducer(servers, config))
		var oneTransaction sync.Mutex // each claim has its own goroutine
		saramaConsume(func(_ sarama.ConsumerGroupSession, message *sarama.ConsumerMessage) {
			oneTransaction.Lock()
			defer oneTransaction.Unlock()
			for _, end := range []func() error{producer.AbortTxn, producer.CommitTxn} {
				check(producer.BeginTxn())
				check(producer.SendMessages([]*sarama.ProducerMessage{{
					Topic: target, Key: sarama.ByteEncoder(message.Key), Value: sarama.ByteEncoder(message.Value),
				}}))
				check(producer.AddMessageToTxn(message, group, nil))
				check(end())
			}
		})
	},

	"create": func() {
		admin := saramaAdmin()
		check(admin.CreateTopic(topic, &sarama.TopicDetail{
			NumPartitions: 2, ReplicationFactor: -1, ConfigEntries: map[string]*string{"retention.ms": &firstRetention},
		}, false))
		check(admin.CreatePartitions(topic, 4, nil, false))
		check(admin.AlterConfig(sarama.TopicResource, topic, map[string]*string{"retention.ms": &secondRetention}, false))
	},

	"describe": func() {
		admin := saramaAdmin()
		detail := must(admin.ListTopics())[topic]
		fmt.Println("partitions", detail.NumPartitions)
		fmt.Println("retention.ms", *detail.ConfigEntries["retention.ms"])
		for name := range must(admin.ListConsumerGroups()) {
			fmt.Println("group", name)
		}
	},

	"delete": func() { check(saramaAdmin().DeleteTopic(topic)) },
}
