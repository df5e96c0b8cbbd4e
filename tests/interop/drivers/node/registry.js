// KafkaJS's registry client, in all three formats, each with a reference. See test_registry_clients.py.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { SchemaRegistry } = require("@kafkajs/confluent-schema-registry");

const job = JSON.parse(fs.readFileSync(0, "utf8"));
// With empty caches, so that the registry is really asked.
const newClient = () => new SchemaRegistry({ host: job.url });

async function main() {
  const written = {};
  const values = {};
  for (const [type, given] of Object.entries(job.schemas)) {
    const address = `node-address-${type}`;
    const subject = `node-${type}-value`;
    await newClient().register({ type, schema: given.address }, { subject: address });
    const references = [{ name: given.reference, subject: address, version: 1 }];
    const { id } = await newClient().register({ type, schema: given.customer, references }, { subject });
    assert.equal(await newClient().getLatestSchemaId(subject), id);
    assert.equal(await newClient().getRegistryId(subject, 1), id);
    written[type] = (await newClient().encode(id, job.value)).toString("hex");
    values[type] = await newClient().decode(Buffer.from(job.read[type] ?? written[type], "hex"));
  }
  const options = { subject: "node-full", compatibility: "FULL" };
  await newClient().register({ type: "AVRO", schema: job.schemas.AVRO.address }, options);
  console.log(JSON.stringify({ written, values }));
}

main();
