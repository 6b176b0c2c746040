import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The benchmark's calls in Confluent's parallel consumer. It has no stores, so it keeps no count. */
public final class Job {
    @JsonIgnoreProperties(ignoreUnknown = true)
    public record Echo(String path) {}

    public record Result(long id, String path) {}

    private static final ObjectReader ECHO = new ObjectMapper().readerFor(Echo.class);
    private static final String SERVICE = Events.setting("SERVICE"), OUTPUT = Events.setting("OUTPUT");
    private static final int TIMEOUT_MS = 10_000;

    private static Echo get(String url) {
        try {
            HttpURLConnection connection = (HttpURLConnection) URI.create(url).toURL().openConnection(Proxy.NO_PROXY);
            connection.setConnectTimeout(TIMEOUT_MS);
            connection.setReadTimeout(TIMEOUT_MS);
            try (InputStream body = connection.getInputStream()) {
                return ECHO.readValue(body.readAllBytes());
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static ProducerRecord<String, byte[]> enrich(Events.View view) {
        Echo echo = get(SERVICE + "/views/" + view.id);
        return new ProducerRecord<>(OUTPUT, view.user, Events.encode(new Result(view.id, echo.path())));
    }

    public static void main(String[] arguments) {
        String brokers = Events.setting("BROKERS"), concurrency = Events.setting("CONCURRENCY");
        // By default only five idle connections are kept.
        System.setProperty("http.maxConnections", concurrency);
        Map<String, Object> reading = Map.of("bootstrap.servers", brokers, "group.id", Events.setting("NAME"),
                "enable.auto.commit", false, "auto.offset.reset", "earliest", "check.crcs", false);
        Map<String, Object> writing = Map.of("bootstrap.servers", brokers, "linger.ms", Events.setting("LINGER_MS"));
        ParallelStreamProcessor<String, byte[]> processor = ParallelStreamProcessor.createEosStreamProcessor(
                ParallelConsumerOptions.<String, byte[]>builder()
                        .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
                        .maxConcurrency(Integer.parseInt(concurrency))
                        .commitInterval(Duration.ofMillis(Long.parseLong(Events.setting("COMMIT_MS"))))
                        .consumer(new KafkaConsumer<>(reading, new StringDeserializer(), new ByteArrayDeserializer()))
                        .producer(new KafkaProducer<>(writing, new StringSerializer(), new ByteArraySerializer()))
                        .build());
        processor.subscribe(List.of(Events.setting("INPUT")));
        processor.pollAndProduce(context -> enrich(Events.decode(context.value())));
    }
}
