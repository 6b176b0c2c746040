import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;

/** The benchmark's records and their Jackson binding, for the peers on the JVM. */
final class Events {
    /** Only the fields that a workload reads are bound; Jackson skips the others. */
    @JsonIgnoreProperties(ignoreUnknown = true)
    public static final class View {
        public long id;
        public long time;
        public String user;
        public String page;
        public int bytes;
        public boolean bot;

        boolean passesFilter() {
            return !bot && bytes >= 1000;
        }

        Projection project() {
            return new Projection(id, user, page, bytes);
        }
    }

    public record Projection(long id, String user, String page, int bytes) {}

    public record Count(long id, String user, long count) {}

    public record Pane(String user, long start, long count) {}

    private static final ObjectMapper MAPPER = new ObjectMapper();
    private static final ObjectReader READER = MAPPER.readerFor(View.class);
    private static final ObjectWriter WRITER = MAPPER.writer();

    static View decode(byte[] json) {
        try {
            return READER.readValue(json);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    static byte[] encode(Object value) {
        try {
            return WRITER.writeValueAsBytes(value);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** What the harness asks for, such as INPUT or COMMIT_MS. */
    static String setting(String name) {
        return System.getenv("BENCH_" + name);
    }
}
