import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.ByteBuffer;

/** The schema registry and its prefix. Confluent's own serdes are not on Maven Central. */
final class Registry {
    static final int PREFIX_BYTES = 5;

    static int schemaId(byte[] record) {
        if (record[0] != 0) {
            throw new IllegalArgumentException("wrong magic byte");
        }
        return ByteBuffer.wrap(record).getInt(1);
    }

    static String schema(int id) {
        return get("/schemas/ids/" + id).get("schema").asText();
    }

    static byte[] outputPrefix() {
        int id = get("/subjects/" + Events.setting("OUTPUT") + "-value/versions/latest").get("id").asInt();
        return ByteBuffer.allocate(PREFIX_BYTES).putInt(1, id).array();
    }

    private static JsonNode get(String path) {
        try (InputStream answer = URI.create(Events.setting("REGISTRY") + path).toURL().openStream()) {
            return new ObjectMapper().readTree(answer);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
