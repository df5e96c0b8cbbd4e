// A consumer that adds up deposits, and its test. Argument: `buggy` or `fixed`.
const assert = require('node:assert')
const { setTimeout } = require('node:timers/promises')
const { Kafka, logLevel } = require('kafkajs')

const brokers = process.env.KAFKA_BOOTSTRAP_SERVERS.split(',')
const connect = clientId => new Kafka({ clientId, brokers, logLevel: logLevel.WARN })

async function startWallet() {
  const wallet = { cents: 0 }
  const seen = new Set()
  const consumer = connect('wallet').consumer({ groupId: 'wallet', heartbeatInterval: 200, maxWaitTimeInMs: 100 })
  await consumer.connect()
  await consumer.subscribe({ topic: 'deposits', fromBeginning: true })
  await consumer.run({
    eachMessage: async ({ message }) => {
      const { id, cents } = JSON.parse(message.value)
      if (process.argv[2] === 'fixed' && seen.has(id)) return
      seen.add(id)
      wallet.cents += cents
    },
  })
  return wallet
}

async function testTheBalanceIsTheSumOfTheDeposits() {
  const kafka = connect('mqhost-test')
  const [producer, admin] = [kafka.producer(), kafka.admin()]
  await Promise.all([producer.connect(), admin.connect()])
  let last
  for (const [id, cents] of [1000, 200, 30].entries()) {
    ;[last] = await producer.send({ topic: 'deposits', messages: [{ value: JSON.stringify({ id, cents }) }] })
  }
  const wallet = await startWallet()

  const committed = async () => (await admin.fetchOffsets({ groupId: 'wallet', topics: ['deposits'] }))[0].partitions[0]
  const deadline = Date.now() + 30_000
  while (Number((await committed()).offset) <= Number(last.baseOffset)) {
    assert.ok(Date.now() < deadline, 'expected the deposits to be committed')
    await setTimeout(50)
  }
  assert.equal(wallet.cents, 1230, `expected 1230 cents, got ${wallet.cents}`)
}

testTheBalanceIsTheSumOfTheDeposits().then(() => process.exit(0))
