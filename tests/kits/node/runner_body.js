// The driver puts each runner's imports above this, with `timed(name, milliseconds, body)`.
const kafka = useCluster({ brokers: 1, topics: ["orders"] });

timed("fails", 60_000, async () => {
  await kafka.createTopic("seen-by-fails");
  await (await kafka.inject("lost-reply", { api: "Produce" })).clear();
  throw new Error("on purpose");
});

timed("times out", 3000, async () => {
  await kafka.inject("disconnect", { clientId: "seen-by-times-out" });
  await kafka.waitForRecords("orders", 1, { timeoutMs: 600_000 });
  console.log("it went on");
});

timed("passes", 60_000, async () => {
  await kafka.createTopic("seen-by-passes");
  const { offset } = await kafka.produce("orders", new Uint8Array([255]));
  assert.deepEqual([offset, (await kafka.records("orders"))[0].value[0]], [0, 255]);
});
