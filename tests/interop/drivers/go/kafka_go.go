package main

import (
	"fmt"
	"log"
	"time"

	"github.com/segmentio/kafka-go"
)

func kafkaGoAdmin() *kafka.Client {
	return &kafka.Client{Addr: kafka.TCP(servers...)}
}

// kafka-go's Writer has neither idempotence nor transactions.
var kafkaGoCommands = map[string]func(){
	"produce": func() {
		writer := &kafka.Writer{
			Addr: kafka.TCP(servers...), Topic: topic, Balancer: &kafka.Hash{}, Compression: kafka.Zstd,
			RequiredAcks: kafka.RequireAll, MaxAttempts: 100, BatchTimeout: 10 * time.Millisecond,
			Async: true, Completion: func(_ []kafka.Message, err error) { check(err) },
			// A new leader is found only when the metadata expires, by default within six seconds.
			Transport: &kafka.Transport{MetadataTTL: 500 * time.Millisecond},
		}
		for key, value := range inputRecords {
			check(writer.WriteMessages(background, kafka.Message{Key: key, Value: value}))
		}
		check(writer.Close())
	},

	"consume": func() {
		reader := kafka.NewReader(kafka.ReaderConfig{
			Brokers: servers, GroupID: group, Topic: topic, ErrorLogger: log.Default(),
			MaxWait: 500 * time.Millisecond, CommitInterval: 100 * time.Millisecond, JoinGroupBackoff: time.Second,
		})
		for stopping.Err() == nil {
			if message, err := reader.ReadMessage(stopping); err == nil {
				show(message.Key, message.Value)
			} else {
				log.Print(err)
			}
		}
		check(reader.Close())
	},

	"create": func() {
		admin := kafkaGoAdmin()
		check(must(admin.CreateTopics(background, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
			Topic: topic, NumPartitions: 2, ReplicationFactor: -1,
			ConfigEntries: []kafka.ConfigEntry{{ConfigName: "retention.ms", ConfigValue: firstRetention}},
		}}})).Errors[topic])
		check(must(admin.CreatePartitions(background, &kafka.CreatePartitionsRequest{
			Topics: []kafka.TopicPartitionsConfig{{Name: topic, Count: 4}},
		})).Errors[topic])
		must(admin.AlterConfigs(background, &kafka.AlterConfigsRequest{Resources: []kafka.AlterConfigRequestResource{{
			ResourceType: kafka.ResourceTypeTopic, ResourceName: topic,
			Configs: []kafka.AlterConfigRequestConfig{{Name: "retention.ms", Value: secondRetention}},
		}}}))
	},

	"describe": func() {
		admin := kafkaGoAdmin()
		metadata := must(admin.Metadata(background, &kafka.MetadataRequest{Topics: []string{topic}}))
		fmt.Println("partitions", len(metadata.Topics[0].Partitions))
		configs := must(admin.DescribeConfigs(background, &kafka.DescribeConfigsRequest{
			Resources: []kafka.DescribeConfigRequestResource{{
				ResourceType: kafka.ResourceTypeTopic, ResourceName: topic, ConfigNames: []string{"retention.ms"},
			}},
		}))
		fmt.Println("retention.ms", configs.Resources[0].ConfigEntries[0].ConfigValue)
		for _, listing := range must(admin.ListGroups(background, &kafka.ListGroupsRequest{})).Groups {
			fmt.Println("group", listing.GroupID)
		}
	},

	"delete": func() {
		request := &kafka.DeleteTopicsRequest{Topics: []string{topic}}
		check(must(kafkaGoAdmin().DeleteTopics(background, request)).Errors[topic])
	},
}
