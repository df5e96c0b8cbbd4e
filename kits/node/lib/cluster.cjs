// The methods of `mqhost control`, under JavaScript's names. api.d.cts describes them.
const {
  camelCase,
  fromRecord,
  snakeCase,
  toData,
  toDataList,
  toHeaders,
  toPosition,
} = require("./values.cjs");

/** @import { App, Broker, ClientSettings, Cluster } from "./api.cjs" */

/**
 * @param {Cluster["call"]} call
 * @param {() => ClientSettings} settings Those of the running test.
 * @param {(settings: ClientSettings) => void} setSettings
 * @returns {Cluster}
 */
function createCluster(call, settings, setSettings) {
  /** @type {Cluster["call"]} */
  const send = (method, params = {}) => call(method, snakeCase(params));
  /** @type {Cluster["call"]} */
  const ask = async (method, params) => camelCase(await send(method, params));
  /** @type {Cluster["call"]} */
  const askRecords = async (method, params) => (await send(method, params)).map(fromRecord);

  /** For calls that change the addresses. @type {Cluster["call"]} */
  async function readdress(method, params) {
    const result = await ask(method, params);
    setSettings(await ask("client_settings"));
    return result;
  }

  /** @type {(id: number | null) => Broker} */
  const broker = (id) => ({
    id: /** @type {number} */ (id), // The cluster refuses null, which is an offline partition's leader.
    describe: () => ask("broker", { id }),
    state: () => ask("broker.state", { id }),
    host: () => ask("broker.host", { id }),
    port: () => ask("broker.port", { id }),
    pid: () => ask("broker.pid", { id }),
    kill: (options) => ask("broker.kill", { id, ...options }),
    stop: () => ask("broker.stop", { id }),
    start: () => ask("broker.start", { id }),
    restart: () => ask("broker.restart", { id }),
    pause: () => ask("broker.pause", { id }),
    resume: () => ask("broker.resume", { id }),
    isolate: () => ask("broker.isolate", { id }),
    heal: () => ask("broker.heal", { id }),
    remove: () => readdress("broker.remove", { id }),
  });

  /** @type {(described: {id: number}) => App} */
  const app = ({ id }) => ({
    id,
    command: () => ask("app.command", { id }),
    pid: () => ask("app.pid", { id }),
    isRunning: () => ask("app.is_running", { id }),
    exitCode: () => ask("app.exit_code", { id }),
    output: () => ask("app.output", { id }),
    kill: () => ask("app.kill", { id }),
    stop: (options) => ask("app.stop", { id, ...options }),
    start: () => ask("app.start", { id }),
    restart: () => ask("app.restart", { id }),
    wait: (options) => ask("app.wait", { id, ...options }),
    close: () => ask("app.close", { id }),
  });

  return {
    call,
    get bootstrapServers() {
      return settings().bootstrapServers;
    },
    get addresses() {
      return settings().bootstrapServers.split(",");
    },
    get schemaRegistryUrl() {
      return settings().schemaRegistryUrl;
    },
    get oauthTokenUrl() {
      return settings().oauthTokenUrl;
    },
    clientSettings: () => ask("client_settings"),
    clientConfig: () => send("client_config"),
    schemaRegistryConfig: () => send("schema_registry_config"),
    clusterId: () => ask("cluster_id"),
    dataDir: () => ask("data_dir"),
    version: () => ask("version"),
    reset: () => readdress("reset"),
    stop: () => ask("stop"),
    start: () => readdress("start"),
    advanceTime: (duration) => ask("advance_time", typeof duration === "object" ? duration : { duration }),

    broker,
    brokers: async () => (await ask("brokers")).map((/** @type {Broker} */ each) => broker(each.id)),
    addBroker: async () => broker((await readdress("add_broker")).id),
    pauseController: () => ask("pause_controller"),
    resumeController: () => ask("resume_controller"),

    async inject(fault, ...[options]) {
      const { id } = await ask("inject", { fault, ...options });
      return { hits: () => ask("injection.hits", { id }), clear: () => ask("injection.clear", { id }) };
    },
    clearFaults: () => ask("clear_faults"),

    createTopic: (name, options) => ask("create_topic", { name, ...options }),
    deleteTopic: (name) => ask("delete_topic", { name }),
    alterTopic: (name, config) => ask("alter_topic", { name, config }),
    alterGroup: (name, config) => ask("alter_group", { name, config }),
    addPartitions: (name, growth) => ask("add_partitions", { name, ...growth }),
    partition: (topic, partition) => ask("partition", { topic, partition }),
    moveLeader: (topic, partition, options) => ask("move_leader", { topic, partition, ...options }),
    trim: (topic, before, options) => ask("trim", { topic, before: toPosition(before), ...options }),
    runCleanup: (topic) => ask("run_cleanup", { topic }),
    clearRecords: () => ask("clear_records"),
    registerSchema: (subject, file, options) => ask("register_schema", { subject, file, ...options }),

    async produce(topic, value, { key, headers, ...options } = {}) {
      const data = { ...toData("value", value, options.schema), ...toData("key", key, options.keySchema) };
      return fromRecord(await send("produce", { topic, ...data, headers: toHeaders(headers), ...options }));
    },
    async produceMany(topic, values, { keys, headers, ...options } = {}) {
      const data = {
        ...toDataList("values", values, options.schema),
        ...toDataList("keys", keys, options.keySchema),
      };
      return await askRecords("produce_many", { topic, ...data, headers: toHeaders(headers), ...options });
    },
    records: (topic) => askRecords("records", { topic }),
    decodedRecords: (topic) => askRecords("records", { topic, decode: true }),

    group: (name) => ask("group", { name }),
    rebalance: (group) => ask("rebalance", { group }),
    evict: (group, member) => ask("evict", { group, member }),
    redeliver: (group, count) => ask("redeliver", { group, count }),
    seek: (group, to, options) => ask("seek", { group, to: toPosition(to), ...options }),

    transactions: () => ask("transactions"),
    abortTransaction: (id) => ask("abort_transaction", { id }),
    fenceProducer: (id) => ask("fence_producer", { id }),

    acls: () => ask("acls"),
    createAcls: (principal, operation, options) => ask("create_acls", { principal, operation, ...options }),
    deleteAcls: (principal, filter) => ask("delete_acls", { principal, ...filter }),

    quotas: () => ask("quotas"),
    setQuota: (quota) => ask("set_quota", quota),
    deleteQuota: (quota) => ask("delete_quota", quota),

    runApp: async (command, options) => app(await ask("run_app", { command, ...options })),
    apps: async () => (await ask("apps")).map(app),

    waitForRecords: (topic, count, options) => askRecords("wait_for_records", { topic, count, ...options }),
    waitForGroup: (name, options) => ask("wait_for_group", { name, ...options }),
    waitUntilConsumed: (group, options) => ask("wait_until_consumed", { group, ...options }),
    waitUntilHealthy: (options) => ask("wait_until_healthy", options),

    events: () => ask("events"),
    findings: () => ask("findings"),
    report: () => ask("report"),
    snapshot: () => ask("snapshot"),
    status: () => ask("status"),
  };
}

module.exports = { createCluster };
