// What the cluster's calls resolve to. A figure that nobody knows is null.

export interface KafkaRecord {
  topic: string;
  partition: number;
  offset: number;
  /** In milliseconds since the Unix epoch. */
  timestamp: number;
  key: Buffer | null;
  value: Buffer | null;
  headers: { key: string; value: Buffer | null }[];
}

/** A part that has a schema's id is decoded. Any other is a Buffer, or null. */
export interface DecodedRecord<Value, Key> extends Omit<KafkaRecord, "key" | "value"> {
  key: Key;
  value: Value;
  keySchemaId?: number;
  valueSchemaId?: number;
}

export interface ClientSettings {
  bootstrapServers: string;
  schemaRegistryUrl: string | null;
  oauthTokenUrl: string | null;
  librdkafka: Record<string, string>;
  java: Record<string, string>;
  env: Record<string, string>;
}

export interface BrokerInfo {
  id: number;
  state: "up" | "starting" | "down" | "paused" | "isolated";
  host: string;
  port: number;
  pid: number | null;
  rack?: string | null;
}

export interface PartitionInfo {
  topic: string;
  partition: number;
  /** Null while the partition is offline. */
  leader: number | null;
  replicas: number[];
  isr: number[];
  leaderEpoch: number;
  startOffset: number;
  lastStableOffset: number;
  highWatermark: number;
  endOffset: number;
  isHealthy: boolean;
}

export interface TopicInfo {
  name: string;
  partitions: PartitionInfo[];
  internal: boolean;
  config: Record<string, string>;
}

export interface PartitionOffset {
  topic: string;
  partition: number;
  offset: number;
}

export interface MemberInfo {
  memberId: string;
  clientId: string;
  instanceId: string | null;
  host: string;
  subscription: string[];
  assignment: [topic: string, partition: number][];
}

export interface GroupOffset {
  topic: string;
  partition: number;
  committedOffset: number | null;
  endOffset: number | null;
  lag: number | null;
  memberId: string | null;
}

export interface GroupInfo {
  name: string;
  state: string;
  type: string;
  assignor: string;
  coordinator: number | null;
  members: MemberInfo[];
  offsets: GroupOffset[];
  lag: number;
  /** How many records the members of a share group hold. */
  inFlight: number;
  deliveries: Deliveries[];
}

/** A partition's records that a share group has been given equally often, and has not finished. */
export interface Deliveries {
  topic: string;
  partition: number;
  deliveryCount: number;
  records: number;
  /** Null while they wait to be delivered again. */
  memberId: string | null;
}

export interface TransactionInfo {
  transactionalId: string;
  state: string;
  producerId: number;
  producerEpoch: number;
  startedMs: number;
  timeoutMs: number;
  partitions: [topic: string, partition: number][];
}

export interface Acl {
  principal: string;
  permission: string;
  operation: string;
  resourceType: string;
  resourceName: string;
  patternType: string;
  host: string;
}

export interface Quota {
  user: string | null;
  clientId: string | null;
  ip: string | null;
  key: string;
  value: number;
}

export interface ClusterEvent {
  /** A stable name such as `leader_changed`. */
  kind: string;
  sentence: string;
  text: string;
  cause: string;
  broker: number | null;
  topic: string | null;
  partition: number | null;
  group: string | null;
  timeMs: number;
  number: number;
}

export interface Finding {
  /** A stable name such as `skipped_records`. */
  name: string;
  sentence: string;
  summary: string;
  evidence: string;
  fix: string;
  topic: string | null;
  group: string | null;
  clientId: string | null;
}

export interface Snapshot {
  clusterId: string;
  brokers: BrokerInfo[];
  topics: TopicInfo[];
  groups: GroupInfo[];
  transactions: TransactionInfo[];
  events: ClusterEvent[];
  findings: Finding[];
  timeMs: number;
  timeAheadMs: number;
}
