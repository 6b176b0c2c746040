import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The benchmark's workloads in Kafka Streams. */
public final class Job {
    private static final Produced<String, byte[]> ENCODED = Produced.with(Serdes.String(), Serdes.ByteArray());

    /**
     * The DSL's count() sends every update only if its cache is off. A processor keeps the cache in front of
     * RocksDB and the changelog, and still sends every update, as the other contenders do.
     */
    private static final class Counter<V> implements FixedKeyProcessor<String, V, byte[]> {
        private final Format<V> format;
        private FixedKeyProcessorContext<String, byte[]> context;
        private KeyValueStore<String, Long> counts;

        Counter(Format<V> format) {
            this.format = format;
        }

        @Override
        public void init(FixedKeyProcessorContext<String, byte[]> context) {
            this.context = context;
            counts = context.getStateStore("counts");
        }

        @Override
        public void process(FixedKeyRecord<String, V> record) {
            String user = format.user(record.value());
            Long before = counts.get(user);
            long count = before == null ? 1 : before + 1;
            counts.put(user, count);
            context.forward(record.withValue(format.encodeCount(record.value(), count)));
        }
    }

    private static <V> StreamsBuilder topology(String task, Format<V> format, String input, String output) {
        StreamsBuilder builder = new StreamsBuilder();
        // No workload writes a whole view.
        Serde<V> serde = Serdes.serdeFrom((topic, view) -> null, (topic, bytes) -> format.decode(bytes));
        Consumed<String, V> views = Consumed.with(Serdes.String(), serde);
        switch (task) {
            case "forward" -> builder.stream(input, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
                    .to(output, Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
            case "filter" -> builder.stream(input, views)
                    .filter((user, view) -> format.passesFilter(view))
                    .mapValues(view -> format.encodeProjection(view))
                    .to(output, ENCODED);
            case "count" -> builder
                    .addStateStore(Stores.keyValueStoreBuilder(
                            Stores.persistentKeyValueStore("counts"), Serdes.String(), Serdes.Long())
                            .withCachingEnabled())
                    .stream(input, views)
                    .processValues(() -> new Counter<>(format), "counts")
                    .to(output, ENCODED);
            // suppress() keeps the record cache, which EmitStrategy.onWindowClose() would turn off.
            case "window" -> builder
                    .stream(input, views.withTimestampExtractor((record, last) -> ((Events.View) record.value()).time))
                    .groupByKey()
                    .windowedBy(TimeWindows.ofSizeWithNoGrace(Duration.ofMinutes(1)))
                    .count()
                    .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
                    .toStream()
                    .map((pane, count) -> KeyValue.pair(
                            pane.key(), Events.encode(new Events.Pane(pane.key(), pane.window().start(), count))))
                    .to(output, ENCODED);
            default -> throw new IllegalArgumentException("no task is named " + task);
        }
        return builder;
    }

    private static Properties configuration() {
        Properties config = new Properties();
        config.put("application.id", Events.setting("NAME"));
        config.put("bootstrap.servers", Events.setting("BROKERS"));
        config.put("state.dir", Events.setting("STATE_DIR"));
        config.put("commit.interval.ms", Events.setting("COMMIT_MS"));
        config.put("processing.guarantee",
                Events.setting("GUARANTEE").equals("exactly_once") ? "exactly_once_v2" : "at_least_once");
        config.put("topology.optimization", "all");
        // Room for all of 100,000 keys, several times over.
        config.put("statestore.cache.max.bytes", 64 << 20);
        config.put("producer.linger.ms", Events.setting("LINGER_MS"));
        config.put("producer.batch.size", 256 << 10);
        // librdkafka does not check them either.
        config.put("consumer.check.crcs", false);
        return config;
    }

    public static void main(String[] arguments) {
        Format<?> format = Format.named(Events.setting("FORMAT"));
        StreamsBuilder builder =
                topology(Events.setting("TASK"), format, Events.setting("INPUT"), Events.setting("OUTPUT"));
        Properties config = configuration();
        new KafkaStreams(builder.build(config), config).start();
    }
}
