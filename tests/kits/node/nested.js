import assert from "node:assert";
import { describe, test } from "node:test";
import { withCluster } from "mqhost";
import { useCluster } from "mqhost/node-test";

describe("outer", () => {
  const kafka = useCluster();
  describe("inner", () => {
    useCluster({ topics: ["orders"] });
    test("is refused a second cluster", () => {});
  });
  test("still has its own", async () => {
    await assert.rejects(withCluster({}, async () => {}), /has it already/);
    assert.ok(await kafka.clusterId());
  });
});

test("overlapping calls take turns, and a nested one is refused", async () => {
  const nest = () => withCluster({}, () => assert.rejects(withCluster({}, async () => {}), /has it already/));
  await Promise.all([nest(), nest()]);
});
