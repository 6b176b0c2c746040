import java.util.HashMap;
import java.util.Map;
import org.apache.samza.application.TaskApplication;
import org.apache.samza.application.descriptors.TaskApplicationDescriptor;
import org.apache.samza.config.MapConfig;
import org.apache.samza.context.Context;
import org.apache.samza.runtime.LocalApplicationRunner;
import org.apache.samza.serializers.NoOpSerde;
import org.apache.samza.storage.kv.KeyValueStore;
import org.apache.samza.system.IncomingMessageEnvelope;
import org.apache.samza.system.OutgoingMessageEnvelope;
import org.apache.samza.system.SystemStream;
import org.apache.samza.system.kafka.descriptors.KafkaSystemDescriptor;
import org.apache.samza.task.InitableTask;
import org.apache.samza.task.MessageCollector;
import org.apache.samza.task.StreamTask;
import org.apache.samza.task.StreamTaskFactory;
import org.apache.samza.task.TaskCoordinator;

/** The benchmark's workloads in Samza's task API, as one embedded container that needs no ZooKeeper. */
public final class Job implements TaskApplication {
    private static final String TASK = Events.setting("TASK");
    private static final SystemStream OUTPUT = new SystemStream("kafka", Events.setting("OUTPUT"));

    private static final class Task implements StreamTask, InitableTask {
        private KeyValueStore<String, Long> counts;

        @Override
        @SuppressWarnings("unchecked")
        public void init(Context context) {
            if (TASK.equals("count")) {
                counts = (KeyValueStore<String, Long>) context.getTaskContext().getStore("counts");
            }
        }

        @Override
        public void process(IncomingMessageEnvelope envelope, MessageCollector collector, TaskCoordinator unused) {
            byte[] json = (byte[]) envelope.getMessage();
            byte[] result = switch (TASK) {
                case "forward" -> json;
                case "filter" -> filter(Events.decode(json));
                case "count" -> count(Events.decode(json));
                default -> throw new IllegalArgumentException("no task is named " + TASK);
            };
            if (result != null) {
                // With no partition key, Kafka's producer partitions by the record's key.
                collector.send(new OutgoingMessageEnvelope(OUTPUT, null, envelope.getKey(), result));
            }
        }

        private byte[] filter(Events.View view) {
            return view.passesFilter() ? Events.encode(view.project()) : null;
        }

        private byte[] count(Events.View view) {
            Long before = counts.get(view.user);
            long count = before == null ? 1 : before + 1;
            counts.put(view.user, count);
            return Events.encode(new Events.Count(view.id, view.user, count));
        }
    }

    @Override
    public void describe(TaskApplicationDescriptor application) {
        KafkaSystemDescriptor kafka = new KafkaSystemDescriptor("kafka");
        application.withDefaultSystem(kafka)
                .withInputStream(kafka.getInputDescriptor(Events.setting("INPUT"), new NoOpSerde<>()))
                .withOutputStream(kafka.getOutputDescriptor(OUTPUT.getStream(), new NoOpSerde<>()))
                .withTaskFactory((StreamTaskFactory) Task::new);
    }

    private static void addStore(Map<String, String> config) {
        config.put("serializers.registry.string.class", "org.apache.samza.serializers.StringSerdeFactory");
        config.put("serializers.registry.long.class", "org.apache.samza.serializers.LongSerdeFactory");
        config.put("stores.counts.factory", "org.apache.samza.storage.kv.RocksDbKeyValueStorageEngineFactory");
        config.put("stores.counts.key.serde", "string");
        config.put("stores.counts.msg.serde", "long");
        config.put("stores.counts.changelog", "kafka." + Events.setting("NAME") + "-changelog");
        config.put("stores.counts.changelog.replication.factor", "1");
        // These are per task: room for all of 100,000 keys, and one write of each for a commit.
        config.put("stores.counts.object.cache.size", "50000");
        config.put("stores.counts.write.batch.size", "25000");
    }

    public static void main(String[] arguments) {
        Map<String, String> config = new HashMap<>();
        config.put("app.name", Events.setting("NAME"));
        config.put("processor.id", "0");
        config.put("job.coordinator.factory", "org.apache.samza.standalone.PassthroughJobCoordinatorFactory");
        config.put("job.coordinator.replication.factor", "1");
        config.put("job.logged.store.base.dir", Events.setting("STATE_DIR"));
        config.put("job.non-logged.store.base.dir", Events.setting("STATE_DIR"));
        config.put("task.name.grouper.factory",
                "org.apache.samza.container.grouper.task.SingleContainerGrouperFactory");
        config.put("task.commit.ms", Events.setting("COMMIT_MS"));
        config.put("task.checkpoint.factory", "org.apache.samza.checkpoint.kafka.KafkaCheckpointManagerFactory");
        config.put("task.checkpoint.replication.factor", "1");
        config.put("task.consumer.batch.size", "100");
        config.put("metrics.timer.enabled", "false");
        config.put("systems.kafka.default.stream.samza.offset.default", "oldest");
        config.put("systems.kafka.default.stream.replication.factor", "1");
        config.put("systems.kafka.consumer.bootstrap.servers", Events.setting("BROKERS"));
        config.put("systems.kafka.consumer.max.poll.records", "1000");
        config.put("systems.kafka.consumer.check.crcs", "false");
        config.put("systems.kafka.producer.bootstrap.servers", Events.setting("BROKERS"));
        config.put("systems.kafka.producer.acks", "all");
        config.put("systems.kafka.producer.linger.ms", Events.setting("LINGER_MS"));
        config.put("systems.kafka.producer.batch.size", "262144");
        if (TASK.equals("count")) {
            addStore(config);
        }
        LocalApplicationRunner runner = new LocalApplicationRunner(new Job(), new MapConfig(config));
        runner.run();
        runner.waitForFinish();
    }
}
