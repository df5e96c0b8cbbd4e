// Clusters that no test is using, kept for the next test with the same options.
const { clearTimeout, setTimeout } = require("node:timers"); // Not the globals, which a test may fake.
const { Control, errors, executable } = require("./control.cjs");

/** @import { Options } from "./api.cjs" */

// Jest and Vitest load this module anew for each file, so the next file could not find an idle cluster.
const IDLE_MS = 3000;

/** @type {Set<{key: string, control: Control, timer: NodeJS.Timeout}>} */
const idle = new Set();

/** @param {Options} options */
function toArguments(options) {
  const { topics = [], config = {}, users = {}, args = [], ...rest } = options;
  const { brokers, configFile, schemaRegistry, tls, oauth, ...unknown } = rest;
  const [name] = Object.keys(unknown).filter((each) => each !== "keepClients");
  if (name) throw new errors.ConfigError(`There is no option '${name}'. Pass mqhost up's others in 'args'.`);
  return [
    ...(brokers === undefined ? [] : [`--brokers=${brokers}`]),
    ...(configFile === undefined ? [] : [`--config-file=${configFile}`]),
    ...(schemaRegistry === undefined ? [] : [schemaRegistry ? "--schema-registry" : "--no-schema-registry"]),
    ...(tls === undefined ? [] : [tls ? "--tls" : "--no-tls"]),
    ...(oauth === undefined ? [] : [oauth ? "--oauth" : "--no-oauth"]),
    ...[topics].flat().map((topic) => `--topic=${topic}`),
    ...Object.entries(config).map(([setting, value]) => `--config=${setting}=${value}`),
    ...Object.entries(users).map(([user, password]) => `--user=${user}:${password}`),
    ...args,
  ];
}

/** @param {Options} options */
async function lease(options) {
  const args = toArguments(options);
  // The directory decides which mqhost.toml is read.
  const key = JSON.stringify([executable(), process.cwd(), args, options.keepClients]);
  const found = [...idle].find((each) => each.key === key && !each.control.hasEnded);
  if (found) {
    idle.delete(found);
    clearTimeout(found.timer);
  }
  const control = found?.control ?? (await Control.launch(args));

  function release() {
    // A call that is still running could act on the next test. And keepClients leaves topics and groups.
    if (control.isBusy || options.keepClients) return control.close();
    const timer = setTimeout(() => {
      idle.delete(entry);
      control.close();
    }, IDLE_MS).unref();
    const entry = { key, control, timer };
    idle.add(entry);
  }
  return { control, release };
}

module.exports = { lease };
