import { afterAll, beforeEach } from "vitest";
import fixtures from "./lib/fixture.cjs";

/** @type {typeof import("./lib/use-cluster.cjs").useCluster} */
export function useCluster(options) {
  const fixture = new fixtures.Fixture(options);
  beforeEach(async ({ task, onTestFinished }) => {
    // Unlike afterEach, this also runs for a test that skips itself, and after the user's own hooks.
    onTestFinished(() => fixture.endAndThrowReport(task.result?.state === "fail"), fixtures.HOOK_TIMEOUT_MS);
    await fixture.begin(task.id);
  }, fixtures.HOOK_TIMEOUT_MS);
  afterAll(() => fixture.close());
  return fixture.cluster;
}
