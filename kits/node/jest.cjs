const { Fixture, HOOK_TIMEOUT_MS } = require("./lib/fixture.cjs");

const jestGlobals = /** @type {any} */ (globalThis);

// Jest has no public way for a hook to learn that its test failed, so this reads its runner's state.
function hasFailed() {
  const key = Object.getOwnPropertySymbols(globalThis).find(
    (each) => each.description === "JEST_STATE_SYMBOL",
  );
  return key !== undefined && jestGlobals[key].currentlyRunningTest?.errors.length > 0;
}

/** @type {typeof import("./lib/use-cluster.cjs").useCluster} */
exports.useCluster = function useCluster(options) {
  const fixture = new Fixture(options);
  // Jest runs these hooks for one test at a time, so any name will do.
  jestGlobals.beforeEach(() => fixture.begin("test"), HOOK_TIMEOUT_MS);
  jestGlobals.afterEach(() => fixture.endAndThrowReport(hasFailed()), HOOK_TIMEOUT_MS);
  jestGlobals.afterAll(() => fixture.close());
  return fixture.cluster;
};
