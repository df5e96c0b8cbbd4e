// One `mqhost control` process. It removes its cluster when its stdin closes, however Node ends.
const { spawn } = require("node:child_process");
const { createInterface } = require("node:readline");

const PROTOCOL = 1;
const HOW_TO_GET =
  "Install it from a clone or a git URL, with `pipx install --force /path/to/mqhost` or " +
  "`pip install --upgrade git+URL`. If it is not on the PATH, set MQHOST_BIN to it.";

class MqhostError extends Error {
  name = "MqhostError";
}
class ConfigError extends MqhostError {
  name = "ConfigError";
}
class NotRunningError extends MqhostError {
  name = "NotRunningError";
}
class WaitTimeoutError extends MqhostError {
  name = "WaitTimeoutError";
}
const errors = { MqhostError, ConfigError, NotRunningError, WaitTimeoutError };

/** @typedef {{result?: any, error?: {message: string, data: {kind: keyof typeof errors}}}} Reply */

const executable = () => process.env.MQHOST_BIN || "mqhost";

class Control {
  /** @type {Map<number, (reply: Reply) => void>} */
  #pending = new Map();
  #lastId = 0;
  #hasAbandonedCalls = false;
  #child;
  /** @type {Reply | undefined} What every call gets once the process has ended. */
  #lastReply;

  /** @param {string[]} args */
  static async launch(args) {
    const control = new Control(args);
    const { protocol, version } = await control.call("version").catch((error) => {
      // With 2, it does not know `control`, or one of the options.
      if (control.#child.exitCode !== 2) throw error;
      throw new MqhostError(
        `${error.message}\nUnless an option is wrong, mqhost is too old for this kit. ${HOW_TO_GET}`,
      );
    });
    if (protocol >= PROTOCOL) return control;
    control.close();
    throw new MqhostError(`mqhost ${version} is too old for this kit. ${HOW_TO_GET}`);
  }

  /** @param {string[]} args */
  constructor(args) {
    // Under Jest, process.env is a copy that spawn would not see by itself.
    const child = (this.#child = spawn(executable(), ["control", ...args], { env: process.env }));
    let stderr = "";
    child.stderr.setEncoding("utf8").on("data", (text) => (stderr = (stderr + text).slice(-65536)));
    child.stdin.on("error", () => {}); // The process has ended, which "close" reports.
    child.on("error", (error) => this.#end(`Could not run mqhost (${error.message}). ${HOW_TO_GET}`));
    child.on("close", (code, signal) =>
      this.#end(`mqhost control has ended (${signal ?? `exit status ${code}`}). ${stderr.trim()}`),
    );
    createInterface({ input: child.stdout }).on("line", (line) => {
      // A version manager's wrapper may print lines of its own.
      if (!line.startsWith("{")) return;
      const reply = JSON.parse(line);
      // With no id, a request was refused unread, as one that is too long is. We cannot tell which.
      if (reply.id === null) for (const resolve of this.#pending.values()) resolve(reply);
      else this.#pending.get(reply.id)?.(reply);
    });
  }

  get hasEnded() {
    return this.#lastReply !== undefined;
  }

  get isBusy() {
    return this.#pending.size > 0 || this.#hasAbandonedCalls;
  }

  /**
   * @param {string} method
   * @param {object} [params]
   */
  async call(method, params) {
    const id = ++this.#lastId;
    const line = JSON.stringify({ jsonrpc: "2.0", id, method, params });
    /** @type {Reply} */
    const { result, error } =
      this.#lastReply ??
      (await new Promise((resolve) => {
        this.#pending.set(id, resolve);
        this.#keepNodeAlive(true);
        this.#child.stdin.write(`${line}\n`);
      }));
    this.#pending.delete(id);
    this.#keepNodeAlive(this.#pending.size > 0);
    // Made here, after the await, so that its stack shows the test's line.
    if (error) throw new (errors[error.data.kind] ?? MqhostError)(error.message);
    return result;
  }

  /** Forgets the calls that an ended test left behind. They never settle, as nobody would catch an error. */
  abandonCalls() {
    this.#hasAbandonedCalls ||= this.#pending.size > 0;
    this.#pending.clear();
    this.#keepNodeAlive(false);
  }

  close() {
    this.abandonCalls();
    this.#child.stdin.end();
  }

  /** @param {string} message */
  #end(message) {
    this.#lastReply ??= { error: { message, data: { kind: "NotRunningError" } } };
    for (const resolve of this.#pending.values()) resolve(this.#lastReply);
  }

  /** @param {boolean} isNeeded */
  #keepNodeAlive(isNeeded) {
    const child = this.#child;
    for (const handle of /** @type {any[]} */ ([child, child.stdin, child.stdout, child.stderr])) {
      handle[isNeeded ? "ref" : "unref"]();
    }
  }
}

module.exports = { Control, errors, executable };
