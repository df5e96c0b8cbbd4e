// The drivers' command line for kafkajs.
const { once } = require('node:events')
const readline = require('node:readline')
const { CompressionTypes, ConfigResourceTypes, Kafka, logLevel } = require('kafkajs')

const [command, ...pairs] = process.argv.slice(2)
const settings = Object.fromEntries(pairs.map(pair => pair.split('=')))
const { topic, target, group } = settings
const kafka = new Kafka({
  brokers: settings['bootstrap.servers'].split(','),
  logLevel: logLevel.WARN,
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
})

async function connected(client, use) {
  await client.connect()
  await use(client)
  await client.disconnect()
}

const consumerSettings = {
  groupId: group,
  // kafkajs leaves a group only when its long poll returns, by default after five seconds.
  maxWaitTimeInMs: 500,
  // It looks for a new coordinator only once its retries run out, and then waits out its own old session.
  retry: { retries: 2 },
  sessionTimeout: 6000,
  heartbeatInterval: 1000,
}

const runConsumer = options =>
  connected(kafka.consumer(consumerSettings), async consumer => {
    const stopping = once(process, 'SIGTERM')
    await consumer.subscribe({ topic, fromBeginning: true })
    await consumer.run(options)
    await stopping
  })

const commands = {
  // kafkajs has no send buffer: lines that arrive during one request go into later ones.
  produce: () =>
    connected(kafka.producer(), async producer => {
      const waiting = []
      let sending = Promise.resolve()
      // One key to a call. A retry skips the brokers that answered the first try, so a call that spans
      // partitions loses the records of one that has moved to such a broker.
      const send = async () => {
        const byKey = {}
        for (const message of waiting.splice(0)) (byKey[message.key] ??= []).push(message)
        for (const messages of Object.values(byKey)) {
          await producer.send({ topic, messages, compression: CompressionTypes.GZIP })
        }
      }
      for await (const line of readline.createInterface({ input: process.stdin })) {
        const [key, value] = line.split(':')
        waiting.push({ key, value })
        sending = sending.then(send)
      }
      await sending
    }),

  consume: () => runConsumer({ eachMessage: async ({ message }) => console.log(`${message.key}:${message.value}`) }),

  copy: () =>
    connected(kafka.producer({ transactionalId: group, idempotent: true, maxInFlightRequests: 1 }), producer =>
      runConsumer({
        autoCommit: false,
        eachBatch: async ({ batch }) => {
          for (const end of ['abort', 'commit']) {
            const transaction = await producer.transaction()
            await transaction.send({ topic: target, messages: batch.messages.map(({ key, value }) => ({ key, value })) })
            const partitions = [{ partition: batch.partition, offset: `${Number(batch.lastOffset()) + 1}` }]
            await transaction.sendOffsets({ consumerGroupId: group, topics: [{ topic, partitions }] })
            await transaction[end]()
          }
        },
      })
    ),

  create: () =>
    connected(kafka.admin(), async admin => {
      const retention = value => [{ name: 'retention.ms', value }]
      await admin.createTopics({ topics: [{ topic, numPartitions: 2, configEntries: retention('1000000') }] })
      await admin.createPartitions({ topicPartitions: [{ topic, count: 4 }] })
      await admin.alterConfigs({
        resources: [{ type: ConfigResourceTypes.TOPIC, name: topic, configEntries: retention('2000000') }],
      })
    }),

  describe: () =>
    connected(kafka.admin(), async admin => {
      const { topics } = await admin.fetchTopicMetadata({ topics: [topic] })
      console.log(`partitions ${topics[0].partitions.length}`)
      const { resources } = await admin.describeConfigs({
        resources: [{ type: ConfigResourceTypes.TOPIC, name: topic, configNames: ['retention.ms'] }],
      })
      console.log(`retention.ms ${resources[0].configEntries[0].configValue}`)
      for (const { groupId } of (await admin.listGroups()).groups) console.log(`group ${groupId}`)
    }),

  delete: () => connected(kafka.admin(), admin => admin.deleteTopics({ topics: [topic] })),
}

commands[command]()
