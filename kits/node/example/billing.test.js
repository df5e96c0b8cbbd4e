import assert from "node:assert/strict";
import { test } from "node:test";
import { useCluster } from "mqhost/node-test";
import { bill, placeOrder } from "./billing.js";

const kafka = useCluster({ topics: ["orders:1:3"] });
const orders = async () => (await kafka.records("orders")).map((record) => record.value.toString());

test("a lost reply does not double an order", async () => {
  const fault = await kafka.inject("lost-reply", { api: "Produce", times: 1 });
  await placeOrder(kafka.addresses, "42");
  assert.deepEqual(await orders(), ["42"]);
  assert.equal(await fault.hits(), 1);
});

test("orders survive their leader", async () => {
  await placeOrder(kafka.addresses, "1");
  await kafka.broker((await kafka.partition("orders")).leader).kill();
  await placeOrder(kafka.addresses, "2");
  assert.deepEqual(await orders(), ["1", "2"]);
});

// A happy path, for `mqhost explore` to disturb.
test("each order is billed once", async (t) => {
  const invoices = [];
  const consumer = await bill(kafka.addresses, (order) => invoices.push(order));
  t.after(() => consumer.disconnect());

  await placeOrder(kafka.addresses, "1");
  await placeOrder(kafka.addresses, "2");
  await kafka.waitUntilConsumed("billing");
  assert.deepEqual(await orders(), ["1", "2"]);
  assert.deepEqual(invoices, ["1", "2"]);
});

test("a redelivered order is billed once", async (t) => {
  const invoices = [];
  const consumer = await bill(kafka.addresses, (order) => invoices.push(order));
  t.after(() => consumer.disconnect());

  await kafka.produce("orders", "1");
  await kafka.waitUntilConsumed("billing");
  await kafka.redeliver("billing");
  await kafka.waitUntilConsumed("billing");
  assert.deepEqual(invoices, ["1"]);
});

test("orders expire after a week", async () => {
  await placeOrder(kafka.addresses, "old");
  await kafka.advanceTime({ days: 8 });
  await placeOrder(kafka.addresses, "new");
  assert.deepEqual(await orders(), ["new"]);
});
