// A small Kafka app: it makes one invoice for each order.
import { Kafka, logLevel, Partitioners } from "kafkajs";

const connect = (brokers) =>
  new Kafka({ brokers, logLevel: logLevel.NOTHING, retry: { initialRetryTime: 50, retries: 10 } });

/** Writes an order, and resolves once Kafka has it. */
export async function placeOrder(brokers, id) {
  const producer = connect(brokers).producer({
    idempotent: true,
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  try {
    await producer.send({ topic: "orders", messages: [{ value: id }] });
  } finally {
    await producer.disconnect();
  }
}

/** Invoices orders until the consumer that it resolves to is disconnected. */
export async function bill(brokers, invoice) {
  const consumer = connect(brokers).consumer({
    groupId: "billing",
    heartbeatInterval: 200,
    maxWaitTimeInMs: 100,
  });
  const billed = new Set(); // Kafka may deliver an order twice.
  await consumer.connect();
  await consumer.subscribe({ topic: "orders", fromBeginning: true });
  await consumer.run({
    async eachMessage({ message }) {
      const order = message.value.toString();
      if (!billed.has(order)) invoice(order);
      billed.add(order);
    },
  });
  return consumer;
}
