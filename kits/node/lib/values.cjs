// Between JavaScript's values and the JSON of `mqhost control`.
const { types } = require("node:util"); // Not instanceof, which fails across Jest's sandbox.

/** @import { Position, ProduceOptions } from "./api.cjs" */

// Objects whose keys are data, not field names.
const VERBATIM = new Set(["config", "env", "java", "librdkafka"]);

/** @type {(value: any) => any} */
function camelCase(value) {
  if (Array.isArray(value)) return value.map(camelCase);
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, each]) => [
      name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase()),
      VERBATIM.has(name) ? each : camelCase(each),
    ]),
  );
}

/** Only the top level holds parameters. @param {object} params */
function snakeCase(params) {
  return Object.fromEntries(
    Object.entries(params).map(([name, value]) =>
      name === "timeoutMs"
        ? ["timeout", value && value / 1000]
        : [name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`), value],
    ),
  );
}

/** @param {Position} [position] */
const toPosition = (position) => (types.isDate(position) ? `@${position.toISOString()}` : position);

/** @param {unknown} data */
function toBase64(data) {
  if (data === null || data === undefined) return null;
  if (types.isUint8Array(data)) return Buffer.from(data).toString("base64");
  return Buffer.from(typeof data === "string" ? data : JSON.stringify(data)).toString("base64");
}

/** @type {(name: string, data: unknown, schema?: string) => object} */
function toData(name, data, schema) {
  if (schema || data === null || data === undefined) return { [name]: data ?? null };
  return { [`${name}_base64`]: toBase64(data) };
}

/** @type {(name: string, list?: readonly unknown[], schema?: string) => object} */
function toDataList(name, list, schema) {
  return schema || !Array.isArray(list) ? { [name]: list } : { [`${name}_base64`]: list.map(toBase64) };
}

/** @param {ProduceOptions["headers"]} [headers] */
function toHeaders(headers = []) {
  const list = Array.isArray(headers)
    ? headers
    : Object.entries(headers).map(([key, value]) => ({ key, value }));
  return list.map(({ key, value }) => ({ key, ...toData("value", value) }));
}

/** @type {(fields: any, name: string) => any} */
function fromData(fields, name) {
  if (`${name}_schema_id` in fields) return fields[name];
  if (`${name}_base64` in fields) return Buffer.from(fields[`${name}_base64`], "base64");
  return fields[name] === null ? null : Buffer.from(fields[name]);
}

/** @param {any} fields A record as `mqhost consume --json` prints it. */
function fromRecord(fields) {
  const { topic, partition, offset, timestamp } = fields;
  return {
    ...{ topic, partition, offset, timestamp },
    key: fromData(fields, "key"),
    value: fromData(fields, "value"),
    headers: fields.headers.map((/** @type {any} */ each) => ({
      key: each.key,
      value: fromData(each, "value"),
    })),
    ...("key_schema_id" in fields && { keySchemaId: fields.key_schema_id }),
    ...("value_schema_id" in fields && { valueSchemaId: fields.value_schema_id }),
  };
}

module.exports = { camelCase, fromRecord, snakeCase, toData, toDataList, toHeaders, toPosition };
