// What every test runner's hooks do: one cluster for a scope, made ready before each test.
const { AsyncLocalStorage } = require("node:async_hooks");
const { createCluster } = require("./cluster.cjs");
const { errors } = require("./control.cjs");
const { lease } = require("./pool.cjs");
const { camelCase } = require("./values.cjs");

/** @import { ClientSettings, Options } from "./api.cjs" */

// Under `mqhost run`, a test waits up to 10 minutes for its turn. Runners allow a hook only seconds.
const HOOK_TIMEOUT_MS = 11 * 60_000;

/** @type {Map<Fixture, string>} The name of the test that each `useCluster` is serving. */
const serving = new Map();
/** @type {AsyncLocalStorage<Fixture>} The `withCluster` whose body is running. */
const enclosing = new AsyncLocalStorage();

class Fixture {
  #options;
  /** @type {ReturnType<typeof lease> | undefined} */
  #lease;
  /** @type {ClientSettings | undefined} */
  #settings;
  #isInTest = false;
  #isClosed = false;

  /** @param {Options} [options] */
  constructor(options = {}) {
    this.#options = options;
    this.cluster = createCluster(
      async (method, params) => await (await this.#control()).call(method, params),
      () => {
        if (this.#settings) return this.#settings;
        throw new errors.NotRunningError(
          "Each test gets new addresses, so read them in the test or in beforeEach. For a client that " +
            "outlives a test, pass { keepClients: true }, and use `await kafka.clientSettings()`.",
        );
      },
      (settings) => (this.#settings = settings),
    );
  }

  async #control() {
    if (this.#isClosed) throw new errors.NotRunningError("The tests that had this cluster have ended.");
    return (await (this.#lease ??= lease(this.#options))).control;
  }

  /** The process, unless it could not be started. `begin` has reported that. */
  async #started() {
    return await this.#lease?.catch(() => undefined);
  }

  /**
   * Under `mqhost run` tests take turns on one cluster, so one that asks for two would wait for itself.
   * @param {string} [test]
   */
  #checkItWouldGetATurn(test) {
    if (process.env.MQHOST_RUN !== "1") return;
    const outer = enclosing.getStore();
    const isServed = [...serving.values()].some(
      (name) => test === undefined || `${test} > `.startsWith(`${name} > `),
    );
    if (isServed || (outer && outer.#isInTest)) {
      throw new errors.MqhostError(
        "`mqhost run` and `mqhost explore` have one cluster, and this test has it already, " +
          "from another useCluster or withCluster. Use that one, or move one of them out of the other's scope.",
      );
    }
  }

  /** @param {string} [test] Its name, with " > " before a subtest's. `withCluster` cannot know it. */
  async begin(test) {
    if (this.#isInTest) {
      throw new errors.MqhostError("useCluster serves one test at a time. Concurrent tests use withCluster.");
    }
    this.#checkItWouldGetATurn(test);
    this.#isInTest = true;
    if (test !== undefined) serving.set(this, test);
    if ((await this.#started())?.control.hasEnded) this.#lease = undefined;
    const keepClients = this.#options.keepClients;
    this.#settings = camelCase(await this.cluster.call("begin_test", { keep_clients: keepClients }));
  }

  /** Returns the report of a test that has failed, or else "". @param {boolean} hasFailed */
  async end(hasFailed) {
    this.#isInTest = false;
    serving.delete(this);
    const started = await this.#started();
    if (!started || started.control.hasEnded) return "";
    // A test that timed out may be in a wait. If that returned, the test would go on beside the next one.
    if (hasFailed) started.control.abandonCalls();
    try {
      return hasFailed ? await this.cluster.report() : "";
    } finally {
      await this.cluster.call("end_test");
    }
  }

  /** For runners that list every error of a test, those of its hooks too. @param {boolean} hasFailed */
  async endAndThrowReport(hasFailed) {
    const report = await this.end(hasFailed);
    if (!report) return;
    const error = new errors.MqhostError(`What the cluster saw in this test:\n${report}`);
    throw Object.assign(error, { stack: error.message });
  }

  async close() {
    this.#isClosed = true;
    serving.delete(this);
    (await this.#started())?.release();
  }
}

/** @type {typeof import("./api.cjs").withCluster} */
async function withCluster(options, body) {
  const fixture = new Fixture(options);
  try {
    await fixture.begin();
    const result = await enclosing.run(fixture, body, fixture.cluster);
    await fixture.end(false);
    return result;
  } catch (error) {
    const report = await fixture.end(true).catch((problem) => `mqhost has no report: ${problem}`);
    // Runners print a cause, and keep their own view of the error, such as an assertion's difference.
    if (report && typeof error === "object" && error && Object.isExtensible(error)) {
      const cause = new errors.MqhostError(report, "cause" in error ? { cause: error.cause } : {});
      Object.assign(error, { cause: Object.assign(cause, { stack: report }) });
    }
    throw error;
  } finally {
    await fixture.close();
  }
}

module.exports = { Fixture, HOOK_TIMEOUT_MS, withCluster };
