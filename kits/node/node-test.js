import { after, afterEach, beforeEach } from "node:test";
import fixtures from "./lib/fixture.cjs";

/** @type {typeof import("./lib/use-cluster.cjs").useCluster} */
export function useCluster(options) {
  const fixture = new fixtures.Fixture(options);
  /** @type {any} The running test. Its subtests get these hooks too, and go on with its cluster. */
  let owner;
  beforeEach(async (/** @type {any} */ test) => {
    if (owner && test.fullName.startsWith(`${owner.fullName} > `)) return;
    owner ??= test;
    await fixture.begin(test.fullName);
  });
  afterEach(async (/** @type {any} */ test) => {
    if (test !== owner) return;
    owner = undefined;
    const report = await fixture.end(!test.passed);
    for (const line of report.split("\n").filter(Boolean)) test.diagnostic(line);
  });
  after(() => fixture.close());
  return fixture.cluster;
}
