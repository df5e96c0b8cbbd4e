package mqhost;

import com.google.gson.JsonElement;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * A Kafka cluster of real broker processes. {@link mqhost.junit.MqhostTest} gives a test one.
 *
 * <p>A call returns once clients can see its effect. Any thread may make one, and a wait holds up no other call. Waits
 * take up to 30 s unless they are given a timeout. Every error is an {@link MqhostException}.
 */
public final class KafkaCluster implements AutoCloseable {
    private final Control control;

    private KafkaCluster(Control control) {
        this.control = control;
    }

    /**
     * Starts a throw-away cluster, which ends when it is closed or the JVM ends. Under {@code mqhost run} and
     * {@code mqhost explore}, drives their cluster instead.
     *
     * @param options those of {@code mqhost up}, such as "--topic", "orders:3"
     */
    public static KafkaCluster launch(String... options) {
        String executable = System.getenv("MQHOST_BIN");
        boolean isSet = executable != null && !executable.isEmpty();
        return new KafkaCluster(Control.start(isSet ? executable : "mqhost", List.of(options)));
    }

    // Reaching it

    /** Every broker's address, joined by commas. */
    public String bootstrapServers() {
        return control.call("bootstrap_servers").getAsString();
    }

    /** Throws unless the cluster has a Schema Registry. */
    public String schemaRegistryUrl() {
        return control.call("schema_registry_url").getAsString();
    }

    /** Throws unless the cluster has the option "--oauth". It also lets this JVM's Kafka clients call that address. */
    public String oauthTokenUrl() {
        return allowed(control.call("oauth_token_url").getAsString());
    }

    /** Kafka's client calls no token endpoint that this system property does not list. */
    private static synchronized String allowed(String url) {
        String property = "org.apache.kafka.sasl.oauthbearer.allowed.urls";
        String listed = System.getProperty(property, "");
        if (!List.of(listed.split(",")).contains(url)) {
            System.setProperty(property, listed.isEmpty() ? url : listed + "," + url);
        }
        return url;
    }

    /** A new map with the address, and any CA, login and registry, to add a Java client's own settings to. */
    public Map<String, Object> clientProperties() {
        return new HashMap<>(clientSettings().java());
    }

    public ClientSettings clientSettings() {
        ClientSettings settings = Json.read(control.call("client_settings"), ClientSettings.class);
        if (settings.oauthTokenUrl() != null) {
            allowed(settings.oauthTokenUrl());
        }
        return settings;
    }

    public String clusterId() {
        return control.call("cluster_id").getAsString();
    }

    /** What to give the command line as {@code --data-dir}. */
    public Path dataDir() {
        return Path.of(control.call("data_dir").getAsString());
    }

    // Topics

    /** Creates a topic with the cluster's defaults. */
    public void createTopic(String name) {
        control.call("create_topic", Parameters.of("name", name));
    }

    public void createTopic(String name, int partitions) {
        control.call("create_topic", Parameters.of("name", name).and("partitions", partitions));
    }

    public void createTopic(String name, int partitions, Map<String, ?> config) {
        control.call(
                "create_topic",
                Parameters.of("name", name).and("partitions", partitions).and("config", config));
    }

    public void createTopic(String name, int partitions, int replicationFactor) {
        control.call(
                "create_topic",
                Parameters.of("name", name).and("partitions", partitions).and("replication_factor", replicationFactor));
    }

    public void createTopic(String name, int partitions, int replicationFactor, Map<String, ?> config) {
        control.call(
                "create_topic",
                Parameters.of("name", name)
                        .and("partitions", partitions)
                        .and("replication_factor", replicationFactor)
                        .and("config", config));
    }

    /** Changes these settings, all or none. A null brings back the default. */
    public void alterTopic(String name, Map<String, ?> config) {
        control.call("alter_topic", Parameters.of("name", name).and("config", config));
    }

    /** Changes a group's settings, such as {@code share.auto.offset.reset}. A null brings back the default. */
    public void alterGroup(String name, Map<String, ?> config) {
        control.call("alter_group", Parameters.of("name", name).and("config", config));
    }

    /** Grows a topic to {@code total} partitions, as Kafka's admin client does. */
    public void addPartitions(String name, int total) {
        control.call("add_partitions", Parameters.of("name", name).and("total", total));
    }

    public void deleteTopic(String name) {
        control.call("delete_topic", Parameters.of("name", name));
    }

    public PartitionInfo partition(String topic, int partition) {
        return Json.read(
                control.call("partition", Parameters.of("topic", topic).and("partition", partition)),
                PartitionInfo.class);
    }

    /** Rolls the topic's segments, and applies retention and compaction now. */
    public void runCleanup(String topic) {
        control.call("run_cleanup", Parameters.of("topic", topic));
    }

    // Records

    /** Writes one record with acks=all, and returns it with its place. {@link NewRecord} says what a value may be. */
    public KafkaRecord produce(String topic, Object value) {
        return produce(NewRecord.to(topic).value(value));
    }

    public KafkaRecord produce(String topic, Object key, Object value) {
        return produce(NewRecord.to(topic).key(key).value(value));
    }

    public KafkaRecord produce(NewRecord record) {
        return Json.read(control.call("produce", record.forOne()), KafkaRecord.class);
    }

    /** Writes the values in batches, spread evenly over the partitions. */
    public List<KafkaRecord> produceMany(String topic, List<?> values) {
        return produceMany(NewRecord.to(topic), null, values);
    }

    /** Writes a record like {@code template} for each value and its key. {@code keys} may be null. */
    public List<KafkaRecord> produceMany(NewRecord template, List<?> keys, List<?> values) {
        return Json.readList(control.call("produce_many", template.forMany(keys, values)), KafkaRecord.class);
    }

    /** The topic's committed records, by partition and then offset. */
    public List<KafkaRecord> records(String topic) {
        return Json.readList(control.call("records", Parameters.of("topic", topic)), KafkaRecord.class);
    }

    /** As {@link #records}, but a key or value that a registry's schema wrote is JSON text. */
    public List<KafkaRecord> decodedRecords(String topic) {
        return Json.readList(
                control.call("records", Parameters.of("topic", topic).and("decode", true)), KafkaRecord.class);
    }

    /** Deletes the records before a position, and returns each partition's new first offset. */
    public List<PartitionOffset> trim(String topic, Position before) {
        return Json.readList(
                control.call("trim", Parameters.of("topic", topic).and("before", before.spelling())),
                PartitionOffset.class);
    }

    public List<PartitionOffset> trim(String topic, int partition, Position before) {
        return Json.readList(
                control.call(
                        "trim",
                        Parameters.of("topic", topic)
                                .and("partition", partition)
                                .and("before", before.spelling())),
                PartitionOffset.class);
    }

    /** Deletes every topic's records. Topics, groups and offsets stay, so connected clients carry on. */
    public void clearRecords() {
        control.call("clear_records");
    }

    /** Adds the schema in an .avsc, .proto or .json file to a subject, and returns its id. */
    public int registerSchema(String subject, Path file) {
        return registerSchema(subject, file, Map.of());
    }

    /** {@code references} gives, for each type or import that the schema names, the subject that defines it. */
    public int registerSchema(String subject, Path file, Map<String, String> references) {
        return control.call(
                        "register_schema",
                        Parameters.of("subject", subject)
                                .and("file", file.toString())
                                .and("references", references))
                .getAsInt();
    }

    // Groups and transactions

    public GroupInfo group(String name) {
        return Json.read(control.call("group", Parameters.of("name", name)), GroupInfo.class);
    }

    /** Moves the offsets of a group with no members, and returns the new ones. */
    public List<PartitionOffset> seek(String group, Position to) {
        return Json.readList(
                control.call("seek", Parameters.of("group", group).and("to", to.spelling())), PartitionOffset.class);
    }

    public List<PartitionOffset> seek(String group, String topic, Position to) {
        return Json.readList(
                control.call(
                        "seek",
                        Parameters.of("group", group).and("topic", topic).and("to", to.spelling())),
                PartitionOffset.class);
    }

    public List<PartitionOffset> seek(String group, String topic, int partition, Position to) {
        return Json.readList(
                control.call(
                        "seek",
                        Parameters.of("group", group)
                                .and("topic", topic)
                                .and("partition", partition)
                                .and("to", to.spelling())),
                PartitionOffset.class);
    }

    /** Makes every member join again. */
    public void rebalance(String group) {
        control.call("rebalance", Parameters.of("group", group));
    }

    /** Removes every member as if its session had timed out, and returns their ids. A live one joins again. */
    public List<String> evict(String group) {
        return Json.readList(control.call("evict", Parameters.of("group", group)), String.class);
    }

    /** Removes the members with this member, instance or client id. */
    public List<String> evict(String group, String member) {
        return Json.readList(control.call("evict", Parameters.of("group", group).and("member", member)), String.class);
    }

    /** Gives the group the last committed record of each partition again, and all uncommitted ones. */
    public List<PartitionOffset> redeliver(String group) {
        return Json.readList(control.call("redeliver", Parameters.of("group", group)), PartitionOffset.class);
    }

    /** Gives the group the last {@code count} committed records of each partition again. */
    public List<PartitionOffset> redeliver(String group, int count) {
        return Json.readList(
                control.call("redeliver", Parameters.of("group", group).and("count", count)), PartitionOffset.class);
    }

    /** Every transactional id, with its latest transaction. */
    public List<TransactionInfo> transactions() {
        return Json.readList(control.call("transactions"), TransactionInfo.class);
    }

    /** Aborts the open transaction, as its time-out would. */
    public void abortTransaction(String transactionalId) {
        control.call("abort_transaction", Parameters.of("id", transactionalId));
    }

    /** Fences the producer and aborts its transaction, as a second instance would. */
    public void fenceProducer(String transactionalId) {
        control.call("fence_producer", Parameters.of("id", transactionalId));
    }

    // Brokers, faults and time

    public Broker broker(int id) {
        return new Broker(control, idOf(control.call("broker", Parameters.of("id", id))));
    }

    /** Every broker, up or not, in order of id. */
    public List<Broker> brokers() {
        return idsOf(control.call("brokers")).map(id -> new Broker(control, id)).toList();
    }

    /** The broker that leads a partition now. Throws if the partition is offline. */
    public Broker leader(String topic, int partition) {
        Integer id = partition(topic, partition).leader();
        if (id == null) {
            throw new MqhostException("Partition " + topic + "-" + partition + " has no leader now.");
        }
        return new Broker(control, id);
    }

    /** Starts one more broker. Existing partitions stay where they are. */
    public Broker addBroker() {
        return new Broker(control, idOf(control.call("add_broker")));
    }

    /** Hands a partition to the next in-sync replica, and returns the new leader's id. */
    public int moveLeader(String topic, int partition) {
        return control.call("move_leader", Parameters.of("topic", topic).and("partition", partition))
                .getAsInt();
    }

    public int moveLeader(String topic, int partition, int toBroker) {
        return control.call(
                        "move_leader",
                        Parameters.of("topic", topic)
                                .and("partition", partition)
                                .and("to", toBroker))
                .getAsInt();
    }

    /** Stops elections and every other change of metadata. Produce and fetch go on. */
    public void pauseController() {
        control.call("pause_controller");
    }

    public void resumeController() {
        control.call("resume_controller");
    }

    /** Arms a fault. One that hits nothing becomes the finding "fault_never_hit". */
    public Injection inject(Fault fault) {
        return inject(fault, true);
    }

    public Injection inject(Fault fault, boolean mustHit) {
        return new Injection(
                control, idOf(control.call("inject", fault.parameters().and("must_hit", mustHit))));
    }

    public void clearFaults() {
        control.call("clear_faults");
    }

    /** Acts as if this long had passed, and returns once retention, expiry and timeouts have caught up. */
    public void advanceTime(Duration duration) {
        control.call("advance_time", Parameters.of("milliseconds", duration.toMillis()));
    }

    // Access rules

    public List<AclInfo> createAcls(Acl rules) {
        return Json.readList(control.call("create_acls", rules.parameters()), AclInfo.class);
    }

    /** Deletes the rules that match all that is given, and returns them. */
    public List<AclInfo> deleteAcls(Acl filter) {
        return Json.readList(control.call("delete_acls", filter.parameters()), AclInfo.class);
    }

    public List<AclInfo> acls() {
        return Json.readList(control.call("acls"), AclInfo.class);
    }

    // Quotas

    /** Makes the brokers throttle these clients once they pass the limits. */
    public List<QuotaInfo> setQuota(Quota limits) {
        return Json.readList(control.call("set_quota", limits.parameters()), QuotaInfo.class);
    }

    /** Deletes all the quotas of this user, client id or address, and returns them. */
    public List<QuotaInfo> deleteQuota(Quota whose) {
        return deleteQuota(whose, null);
    }

    /** Deletes only the quota with this key, such as "producer_byte_rate". */
    public List<QuotaInfo> deleteQuota(Quota whose, String key) {
        return Json.readList(control.call("delete_quota", whose.owner().and("key", key)), QuotaInfo.class);
    }

    public List<QuotaInfo> quotas() {
        return Json.readList(control.call("quotas"), QuotaInfo.class);
    }

    // Apps

    /** Starts a process with the variables of {@code mqhost run}, so that a test can crash it. */
    public App runApp(String... command) {
        return runApp(List.of(command), Map.of(), Path.of(""));
    }

    public App runApp(List<String> command, Map<String, String> env, Path directory) {
        return new App(
                control,
                idOf(control.call(
                        "run_app",
                        Parameters.of("command", command)
                                .and("env", env)
                                .and("cwd", directory.toAbsolutePath().toString()))));
    }

    /** The apps that were started since the last reset, oldest first. */
    public List<App> apps() {
        return idsOf(control.call("apps")).map(id -> new App(control, id)).toList();
    }

    // Looking and waiting

    /** What has happened lately, oldest first. */
    public List<Event> events() {
        return Json.readList(control.call("events"), Event.class);
    }

    /** Likely mistakes in how clients use the cluster. */
    public List<Finding> findings() {
        return Json.readList(control.call("findings"), Finding.class);
    }

    public Snapshot snapshot() {
        return Json.read(control.call("snapshot"), Snapshot.class);
    }

    /** What {@code mqhost status --json} prints. */
    public Map<String, Object> status() {
        return Json.readMap(control.call("status"));
    }

    /** Waits until every broker is up and every ISR is full. */
    public void waitUntilHealthy() {
        control.call("wait_until_healthy");
    }

    public void waitUntilHealthy(Duration timeout) {
        control.call("wait_until_healthy", Parameters.of("timeout", timeout));
    }

    /** Waits until the topic holds at least {@code count} committed records, and returns them all. */
    public List<KafkaRecord> waitForRecords(String topic, int count) {
        return Json.readList(
                control.call("wait_for_records", Parameters.of("topic", topic).and("count", count)), KafkaRecord.class);
    }

    public List<KafkaRecord> waitForRecords(String topic, int count, Duration timeout) {
        return Json.readList(
                control.call(
                        "wait_for_records",
                        Parameters.of("topic", topic).and("count", count).and("timeout", timeout)),
                KafkaRecord.class);
    }

    /** Waits until the group has members, and has finished rebalancing. */
    public GroupInfo waitForGroup(String name) {
        return Json.read(control.call("wait_for_group", Parameters.of("name", name)), GroupInfo.class);
    }

    public GroupInfo waitForGroup(String name, Duration timeout) {
        return Json.read(
                control.call("wait_for_group", Parameters.of("name", name).and("timeout", timeout)), GroupInfo.class);
    }

    /** Waits until the group has exactly this many members, and has finished rebalancing. */
    public GroupInfo waitForGroup(String name, int members) {
        return Json.read(
                control.call("wait_for_group", Parameters.of("name", name).and("members", members)), GroupInfo.class);
    }

    public GroupInfo waitForGroup(String name, int members, Duration timeout) {
        return Json.read(
                control.call(
                        "wait_for_group",
                        Parameters.of("name", name).and("members", members).and("timeout", timeout)),
                GroupInfo.class);
    }

    /** Waits until the group's commits have passed every committed record of its topics. */
    public void waitUntilConsumed(String group) {
        control.call("wait_until_consumed", Parameters.of("group", group));
    }

    public void waitUntilConsumed(String group, Duration timeout) {
        control.call("wait_until_consumed", Parameters.of("group", group).and("timeout", timeout));
    }

    // Its life. MqhostTest does all this for a JUnit test.

    /**
     * Readies the cluster for a test, whatever the last one broke.
     *
     * @param keepClients false resets the cluster and moves it to new ports. True keeps ports, topics and groups, and
     *     deletes the records once connected consumers have read them.
     */
    public ClientSettings beginTest(boolean keepClients) {
        return Json.read(control.call("begin_test", Parameters.of("keep_clients", keepClients)), ClientSettings.class);
    }

    /** Ends the apps that the test ran. */
    public void endTest() {
        control.call("end_test");
    }

    /** The events, findings and app output since {@link #beginTest}, as text. Empty if there are none. */
    public String report() {
        return control.call("report").getAsString();
    }

    /** Brings back the state just after start. Clients are disconnected. */
    public void reset() {
        control.call("reset");
    }

    /** Stops the cluster, and removes its data. */
    public void stop() {
        control.call("stop");
    }

    /** Starts the cluster again after {@link #stop}, empty and on new ports. */
    public void start() {
        control.call("start");
    }

    /** Calls any method of {@code mqhost control}. The result is made of maps, lists, strings, numbers and booleans. */
    public Object call(String method, Map<String, ?> parameters) {
        return Json.read(control.call(method, new Parameters(new HashMap<>(parameters))), Object.class);
    }

    public boolean isClosed() {
        return control.hasEnded();
    }

    /** Removes the cluster for good, and waits until it is gone. */
    @Override
    public void close() {
        control.close();
    }

    private static int idOf(JsonElement handle) {
        return handle.getAsJsonObject().get("id").getAsInt();
    }

    private static Stream<Integer> idsOf(JsonElement handles) {
        return handles.getAsJsonArray().asList().stream().map(KafkaCluster::idOf);
    }
}
