/// <reference types="node" />
import type * as Info from "./info.cjs";

export type * from "./info.cjs";

/** Runs `body` with a clean cluster that nothing else uses meanwhile. An error gets the report as its `cause`. */
export function withCluster<T>(options: Options, body: (kafka: Cluster) => T | Promise<T>): Promise<T>;

export class MqhostError extends Error {}
/** A wrong option or parameter. */
export class ConfigError extends MqhostError {}
export class NotRunningError extends MqhostError {}
export class WaitTimeoutError extends MqhostError {}

/** By default, three brokers, with the topics and settings of the nearest mqhost.toml. */
export interface Options {
  brokers?: number;
  /** Each as `NAME[:PARTITIONS[:REPLICATION]]`. */
  topics?: string[];
  /** Broker settings, by Kafka's names. */
  config?: Settings;
  /** An mqhost.toml, a Compose file, a server.properties or a .env file. */
  configFile?: string;
  schemaRegistry?: boolean;
  tls?: boolean;
  /** Runs a token endpoint, whose clients are the users. */
  oauth?: boolean;
  /** Passwords by name. With any, a login is required. */
  users?: Record<string, string>;
  /** Any other of `mqhost up`'s options, such as `--timings=kafka`. */
  args?: string[];
  /** For an app that stays connected from test to test: the addresses stay, and topics are trimmed, not reset. */
  keepClients?: boolean;
}

export type Settings = Record<string, string | number | boolean | null>;

/** An offset, a negative number to count back from the end, or the first record from a time on. */
export type Position = "start" | "end" | number | Date;

export interface Timeout {
  /** By default, 30 s for a wait. */
  timeoutMs?: number;
}

/** A request is hit if it passes every filter. */
export interface RequestFilters {
  /** Kafka's name for it, such as `Produce`. */
  api?: string;
  topic?: string;
  partition?: number;
  group?: string;
  transactionalId?: string;
  broker?: number;
  clientId?: string;
  /** First let this many pass. */
  after?: number;
  /** Stop after this many hits. */
  times?: number;
  /** Hit only this share, up to 1. The same `seed` picks the same requests. */
  rate?: number;
  seed?: number;
}

/** Each fault's parameters, by its name. An `error` is Kafka's name for it, such as `NOT_ENOUGH_REPLICAS`. */
export interface Faults {
  /** Carry the request out, then close the connection unanswered. */
  "lost-reply": RequestFilters;
  /** Close the connection before carrying the request out. */
  disconnect: RequestFilters;
  /** Answer with an error, and do not carry the request out. */
  "error-reply": RequestFilters & { error: string };
  /** Carry the request out, then answer with an error that can follow the work in Kafka. */
  "late-error": RequestFilters & { error: string };
  /** Carry the request out, and hold its reply. */
  delay: RequestFilters & { seconds: number };
  /** Close the connection, and carry the request out later, perhaps after its retry. */
  "late-request": RequestFilters & { seconds: number };
  /** Give consumers no more records of a partition. Writes go on. */
  "hold-partition": { topic: string; partition: number; clientId?: string };
  /** Answer each fetch with one batch at most. */
  "small-fetches": { topic?: string; clientId?: string };
  /** Delay a broker's fetches from its leaders. */
  "slow-replica": { broker: number; seconds: number };
  /** Fail a broker's appends as a full disk would. */
  "disk-full": { broker: number };
}

export interface InjectOptions {
  /** With `false`, hitting nothing is not the finding `fault_never_hit`. */
  mustHit?: boolean;
}

export interface Injection {
  /** How many requests the fault has hit, across the cluster. */
  hits(): Promise<number>;
  clear(): Promise<void>;
}

export interface ProduceOptions {
  headers?: Record<string, string | Uint8Array | null> | { key: string; value: string | Uint8Array | null }[];
  partition?: number;
  timestamp?: number | Date;
  /** A subject, whose latest schema encodes the value. */
  schema?: string;
  keySchema?: string;
  /** A Protobuf message other than the file's first. */
  message?: string;
}

export interface Resources {
  topic?: string;
  group?: string;
  transactionalId?: string;
  cluster?: boolean;
}

export type Duration = Partial<
  Record<"weeks" | "days" | "hours" | "minutes" | "seconds" | "milliseconds" | "microseconds", number>
>;

export interface Broker {
  readonly id: number;
  describe(): Promise<Info.BrokerInfo>;
  state(): Promise<Info.BrokerInfo["state"]>;
  host(): Promise<string>;
  port(): Promise<number>;
  pid(): Promise<number | null>;
  /** Ends it with SIGKILL, and resolves once the others know the new leaders. */
  kill(options?: { loseUnflushed?: boolean }): Promise<void>;
  /** Shuts it down cleanly, handing its partitions over first. */
  stop(): Promise<void>;
  start(): Promise<void>;
  restart(): Promise<void>;
  /** Freezes it until `resume`. The cluster finds out by its timeouts. */
  pause(): Promise<void>;
  resume(): Promise<void>;
  /** Cuts it off from its peers and the controller, not from clients, until `heal`. */
  isolate(): Promise<void>;
  heal(): Promise<void>;
  /** Rebuilds its replicas on the others, then stops it and forgets it. */
  remove(): Promise<void>;
}

/** A process under test. It ends with the test that ran it. */
export interface App {
  readonly id: number;
  command(): Promise<string>;
  pid(): Promise<number | null>;
  isRunning(): Promise<boolean>;
  /** Null while it runs. A negative number is the signal that ended it. */
  exitCode(): Promise<number | null>;
  /** The last 256 KiB of its stdout and stderr. */
  output(): Promise<string>;
  /** Ends it and its children with SIGKILL, as a crash would. */
  kill(): Promise<void>;
  /** Sends SIGTERM, and kills what is left after the timeout, by default 10 s. */
  stop(options?: Timeout): Promise<void>;
  start(): Promise<void>;
  restart(): Promise<void>;
  /** Resolves to the exit code once it has ended by itself. */
  wait(options?: Timeout): Promise<number>;
  close(): Promise<void>;
}

/** A call resolves once its effect is visible to clients. Calls may overlap. */
export interface Cluster {
  /** Every broker's address, joined by commas. It differs from test to test. */
  readonly bootstrapServers: string;
  /** The same as a list, as KafkaJS takes it. */
  readonly addresses: string[];
  readonly schemaRegistryUrl: string | null;
  readonly oauthTokenUrl: string | null;
  /** The addresses, and any CA and login. */
  clientSettings(): Promise<Info.ClientSettings>;
  /** librdkafka's settings, as for node-rdkafka and Confluent's client. */
  clientConfig(): Promise<Record<string, string>>;
  schemaRegistryConfig(): Promise<Record<string, string>>;
  clusterId(): Promise<string>;
  dataDir(): Promise<string>;
  version(): Promise<{ protocol: number; version: string; attached: boolean }>;
  /** Brings back the state just after the start. Each test begins with one. */
  reset(): Promise<void>;
  stop(): Promise<void>;
  /** After `stop`: starts an empty cluster, on new ports. */
  start(): Promise<void>;
  /** Acts as if that long had passed, such as `"8d"` or `{ days: 8 }`: retention and timeouts catch up. */
  advanceTime(duration: string | Duration): Promise<void>;

  broker(id: number | null): Broker;
  brokers(): Promise<Broker[]>;
  addBroker(): Promise<Broker>;
  /** Stops elections and every other change of metadata. Produce and fetch go on. */
  pauseController(): Promise<void>;
  resumeController(): Promise<void>;

  /** Arms a fault until it is cleared or the test ends. */
  inject<Name extends keyof Faults>(
    fault: Name,
    ...options: object extends Faults[Name]
      ? [(Faults[Name] & InjectOptions)?]
      : [Faults[Name] & InjectOptions]
  ): Promise<Injection>;
  clearFaults(): Promise<void>;

  createTopic(
    name: string,
    options?: { partitions?: number; replicationFactor?: number; config?: Settings },
  ): Promise<void>;
  deleteTopic(name: string): Promise<void>;
  /** A value of null brings back the default. */
  alterTopic(name: string, config: Settings): Promise<void>;
  /** Such as `share.auto.offset.reset`. The group need not exist. A value of null brings back the default. */
  alterGroup(name: string, config: Settings): Promise<void>;
  /** Resolves to the new total. */
  addPartitions(name: string, growth: { total: number } | { count: number }): Promise<number>;
  partition(topic: string, partition?: number): Promise<Info.PartitionInfo>;
  /** Hands a partition to the next in-sync replica or to broker `to`, and resolves to the new leader's id. */
  moveLeader(topic: string, partition?: number, options?: { to?: number }): Promise<number>;
  /** Deletes the records before a position, by default all. */
  trim(topic: string, before?: Position, options?: { partition?: number }): Promise<Info.PartitionOffset[]>;
  /** Applies retention and compaction now. */
  runCleanup(topic: string): Promise<void>;
  /** Deletes every topic's records. Topics, groups and offsets stay. */
  clearRecords(): Promise<void>;
  /** Adds an .avsc, .proto or .json file to a subject, and resolves to the schema's id. */
  registerSchema(
    subject: string,
    file: string,
    options?: { references?: Record<string, string> },
  ): Promise<number>;

  /** Writes with acks=all. Text and bytes are sent as they are, null as null, and anything else as JSON. */
  produce(
    topic: string,
    value: unknown,
    options?: ProduceOptions & { key?: unknown },
  ): Promise<Info.KafkaRecord>;
  produceMany(
    topic: string,
    values: readonly unknown[],
    options?: ProduceOptions & { keys?: readonly unknown[] },
  ): Promise<Info.KafkaRecord[]>;
  /** The committed records, by partition and then offset. */
  records(topic: string): Promise<Info.KafkaRecord[]>;
  /** As `records`, but decode each key and value that a registry's schema wrote. */
  decodedRecords<Value = unknown, Key = unknown>(topic: string): Promise<Info.DecodedRecord<Value, Key>[]>;

  group(name: string): Promise<Info.GroupInfo>;
  /** Makes every member join again. */
  rebalance(group: string): Promise<void>;
  /** Removes a member, by default all, as if its session had timed out. Resolves to their ids. */
  evict(group: string, member?: string): Promise<string[]>;
  /** Gives the group the last `count` committed records of each partition again, by default 1. */
  redeliver(group: string, count?: number): Promise<Info.PartitionOffset[]>;
  /** Moves an empty group's offsets. */
  seek(
    group: string,
    to: Position,
    options?: { topic?: string; partition?: number },
  ): Promise<Info.PartitionOffset[]>;

  transactions(): Promise<Info.TransactionInfo[]>;
  /** Aborts a transactional id's open transaction, as its time-out would. */
  abortTransaction(id: string): Promise<void>;
  /** Fences a transactional id's producer, as a second instance would. */
  fenceProducer(id: string): Promise<void>;

  acls(): Promise<Info.Acl[]>;
  /** Allows or denies an operation, or all that a "producer" or "consumer" needs. */
  createAcls(
    principal: string,
    operation: string,
    options: Resources & { prefixed?: boolean; deny?: boolean; host?: string },
  ): Promise<Info.Acl[]>;
  deleteAcls(principal: string, filter?: Resources & { operation?: string }): Promise<Info.Acl[]>;

  quotas(): Promise<Info.Quota[]>;
  /** Makes the brokers throttle these clients once they pass the limits. */
  setQuota(quota: QuotaOwner & QuotaLimits): Promise<Info.Quota[]>;
  /** Deletes the quota with this key, such as "producer_byte_rate", or all that the owner has. */
  deleteQuota(quota: QuotaOwner & { key?: string }): Promise<Info.Quota[]>;

  /** Starts a process with KAFKA_BOOTSTRAP_SERVERS and `mqhost run`'s other variables. Text is a shell command. */
  runApp(command: string | string[], options?: { env?: Record<string, string>; cwd?: string }): Promise<App>;
  apps(): Promise<App[]>;

  /** Waits until the topic holds at least `count` committed records, and resolves to them all. */
  waitForRecords(topic: string, count: number, options?: Timeout): Promise<Info.KafkaRecord[]>;
  /** Waits until the group has finished rebalancing, with exactly `members` members or else any. */
  waitForGroup(name: string, options?: Timeout & { members?: number }): Promise<Info.GroupInfo>;
  /** Waits until the group's commits have passed every committed record of its topics. */
  waitUntilConsumed(group: string, options?: Timeout): Promise<void>;
  /** Waits until every broker is up and every ISR is full. */
  waitUntilHealthy(options?: Timeout): Promise<void>;

  events(): Promise<Info.ClusterEvent[]>;
  /** Likely mistakes in how clients use the cluster. */
  findings(): Promise<Info.Finding[]>;
  /** The test's events, findings and app output, as text. */
  report(): Promise<string>;
  snapshot(): Promise<Info.Snapshot>;
  /** What `mqhost status --json` prints, with its names in camel case. */
  status(): Promise<Record<string, unknown>>;

  /** Any method of `mqhost control`, with its own names and JSON. */
  call(method: string, params?: object): Promise<any>;
}

/** A user, a client id, both, or an address. The name "<default>" stands for each that has no quota of its own. */
export interface QuotaOwner {
  user?: string;
  clientId?: string;
  ip?: string;
}

export interface QuotaLimits {
  producerByteRate?: number;
  consumerByteRate?: number;
  requestPercentage?: number;
  controllerMutationRate?: number;
  connectionCreationRate?: number;
}
