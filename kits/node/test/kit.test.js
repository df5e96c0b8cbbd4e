import assert from "node:assert/strict";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { ConfigError, NotRunningError, WaitTimeoutError, withCluster } from "mqhost";
import { useCluster } from "mqhost/node-test";

/** @param {import("mqhost").KafkaRecord[]} records */
const values = (records) => records.map((record) => record.value?.toString());

describe("useCluster", () => {
  const kafka = useCluster({ topics: ["orders:1"] });
  assert.throws(() => kafka.addresses, /keepClients/);
  let id = "";

  test("a test breaks the cluster, and its subtests go on with it", async (t) => {
    id = await kafka.clusterId();
    await kafka.produce("orders", "old");
    await t.test("subtest", () => kafka.broker(1).kill());
    assert.equal(await kafka.broker(1).state(), "down");
    assert.deepEqual(values(await kafka.records("orders")), ["old"]);
  });

  test("the next gets the same cluster, clean", async () => {
    assert.equal(await kafka.clusterId(), id);
    assert.equal(await kafka.broker(1).state(), "up");
    assert.deepEqual(await kafka.records("orders"), []);
  });

  test("records keep their bytes", async () => {
    const [binary, timestamp] = [Buffer.from([0xff, 0]), Date.now()];
    const headers = [
      { key: "a_b", value: binary },
      { key: "a_b", value: null },
    ];
    const written = await kafka.produce("orders", binary, {
      key: "ké",
      headers,
      timestamp: new Date(timestamp),
    });
    const key = Buffer.from("ké");
    assert.deepEqual(written, {
      topic: "orders",
      partition: 0,
      offset: 0,
      timestamp,
      key,
      value: binary,
      headers,
    });
    const waiting = kafka.waitForRecords("orders", 4); // It holds up no other call.
    await kafka.produceMany("orders", ["", null, { aB: 1 }], { keys: [1, 2, 3] });
    const [first, ...rest] = await waiting;
    assert.deepEqual(first, written);
    assert.deepEqual(values(rest), ["", undefined, '{"aB":1}']);
  });

  test("errors keep their kind, and the types refuse what the cluster does", async () => {
    await assert.rejects(kafka.waitForRecords("orders", 1, { timeoutMs: 50 }), WaitTimeoutError);
    // @ts-expect-error No such fault.
    await assert.rejects(kafka.inject("lost-replies"), /lost-reply/);
    // @ts-expect-error It needs an error.
    await assert.rejects(kafka.inject("error-reply"), ConfigError);
    // @ts-expect-error No such filter.
    await assert.rejects(kafka.inject("lost-reply", { time: 1 }), ConfigError);
    // @ts-expect-error No such option.
    await assert.rejects(withCluster({ topic: "a" }, assert.ok), ConfigError);
  });

  test("administration", async () => {
    const fault = await kafka.inject("delay", { seconds: 1.5, clientId: "app", mustHit: false });
    await fault.clear();
    assert.equal(await fault.hits(), 0);
    await kafka.createTopic("audit", {
      replicationFactor: 1,
      partitions: 2,
      config: { "retention.ms": 60000 },
    });
    assert.equal(await kafka.addPartitions("audit", { count: 1 }), 3);
    assert.equal(await kafka.moveLeader("orders"), (await kafka.partition("orders")).leader);
    await kafka.produceMany("orders", ["a", "b", "c"]);
    const at = (/** @type {number} */ offset) => [{ topic: "orders", partition: 0, offset }];
    assert.deepEqual(await kafka.trim("orders", 1), at(1));
    assert.deepEqual(await kafka.seek("g", new Date(Date.now() - 60000), { topic: "orders" }), at(1));
    assert.equal((await kafka.group("g")).offsets[0].committedOffset, 1);
    await kafka.advanceTime("1h");
    assert.equal((await kafka.snapshot()).timeAheadMs, 3600000);
    await kafka.addBroker();
    assert.equal(kafka.addresses.length, 4);

    const app = await kafka.runApp('echo "$my_Name"; exit 3', { env: { my_Name: "b" } });
    assert.deepEqual([await app.wait(), await app.output()], [3, "b\n"]);
    assert.equal((await kafka.clientSettings()).env.KAFKA_BOOTSTRAP_SERVERS, kafka.bootstrapServers);
  });
});

describe("keepClients", () => {
  const kafka = useCluster({ brokers: 1, topics: ["orders:1"], keepClients: true });
  let address = "";
  for (const offset of [0, 1]) {
    test(`the address stays, and offsets go on at ${offset}`, async () => {
      assert.equal(kafka.bootstrapServers, (address ||= kafka.bootstrapServers));
      assert.deepEqual(await kafka.records("orders"), []);
      assert.equal((await kafka.produce("orders", "a")).offset, offset);
    });
  }
});

test("withCluster gives overlapping tests a cluster each, and takes it back", async () => {
  const options = { brokers: 1, topics: ["orders:1"] };
  const stale = await withCluster(options, async (outer) => {
    await outer.produce("orders", "outer");
    await withCluster(options, (inner) => inner.produce("orders", "inner"));
    assert.deepEqual(values(await outer.records("orders")), ["outer"]);
    return outer;
  });
  await assert.rejects(stale.produce("orders", "late"), NotRunningError);
  const failing = withCluster(options, async (kafka) => {
    await kafka.inject("disconnect");
    throw new RangeError("mine");
  });
  await assert.rejects(
    failing,
    (error) => error instanceof RangeError && /Disconnect/.test(`${error.cause}`),
  );
});

test("a schema encodes and decodes", async (t) => {
  const directory = await mkdtemp(join(tmpdir(), "mqhost-kit-"));
  t.after(() => rm(directory, { recursive: true }));
  const file = join(directory, "order.avsc");
  await writeFile(
    file,
    JSON.stringify({ type: "record", name: "O", fields: [{ name: "a_b", type: "int" }] }),
  );
  await withCluster({ brokers: 1, topics: ["orders"], schemaRegistry: true }, async (kafka) => {
    const id = await kafka.registerSchema("orders-value", file);
    await kafka.produce("orders", { a_b: 1 }, { schema: "orders-value" });
    const [{ value, valueSchemaId }] = await kafka.decodedRecords("orders");
    assert.deepEqual([value, valueSchemaId], [{ a_b: 1 }, id]);
    assert.equal((await fetch(`${kafka.schemaRegistryUrl}/schemas/ids/${id}`)).status, 200);
  });
});

test("quotas are set and deleted", async () => {
  await withCluster({ brokers: 1 }, async (kafka) => {
    const quota = { user: null, clientId: "shop", ip: null, key: "producer_byte_rate", value: 1024 };
    assert.deepEqual(await kafka.setQuota({ clientId: "shop", producerByteRate: 1024 }), [quota]);
    assert.deepEqual(await kafka.quotas(), [quota]);
    assert.deepEqual(await kafka.deleteQuota({ clientId: "shop" }), [quota]);
  });
});

test("the token endpoint gives a user a token", async () => {
  await withCluster({ brokers: 1, oauth: true, users: { ann: "secret" } }, async (kafka) => {
    const login = { grant_type: "client_credentials", client_id: "ann", client_secret: "secret" };
    const reply = await fetch(`${kafka.oauthTokenUrl}`, { method: "POST", body: new URLSearchParams(login) });
    assert.match(await reply.text(), /"access_token"/);
  });
});
