import bench.avro.Count;
import bench.avro.Projection;
import bench.avro.View;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashMap;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DatumReader;
import org.apache.avro.io.DatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.avro.specific.SpecificDatumReader;
import org.apache.avro.specific.SpecificDatumWriter;

/** Generated classes, with one decoder and one encoder for the one processing thread. */
final class AvroFormat implements Format<View> {
    private final Map<Integer, DatumReader<View>> readers = new HashMap<>();
    private final DatumWriter<Projection> projections = new SpecificDatumWriter<>(Projection.class);
    private final DatumWriter<Count> counts = new SpecificDatumWriter<>(Count.class);
    private final byte[] prefix = Registry.outputPrefix();
    private final ByteArrayOutputStream out = new ByteArrayOutputStream();
    private final BinaryEncoder encoder = EncoderFactory.get().binaryEncoder(out, null);
    private BinaryDecoder decoder;

    private static DatumReader<View> reader(int id) {
        Schema writer = new Schema.Parser().parse(Registry.schema(id));
        return new SpecificDatumReader<>(writer, View.getClassSchema(), new View().getSpecificData());
    }

    @Override
    public View decode(byte[] bytes) {
        DatumReader<View> reader = readers.computeIfAbsent(Registry.schemaId(bytes), AvroFormat::reader);
        int start = Registry.PREFIX_BYTES;
        decoder = DecoderFactory.get().binaryDecoder(bytes, start, bytes.length - start, decoder);
        try {
            return reader.read(null, decoder);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    @Override
    public boolean passesFilter(View view) {
        return !view.getBot() && view.getBytes() >= 1000;
    }

    @Override
    public String user(View view) {
        return view.getUser().toString();
    }

    @Override
    public byte[] encodeProjection(View view) {
        return encode(projections, new Projection(view.getId(), view.getUser(), view.getPage(), view.getBytes()));
    }

    @Override
    public byte[] encodeCount(View view, long count) {
        return encode(counts, new Count(view.getId(), view.getUser(), count));
    }

    private <T> byte[] encode(DatumWriter<T> writer, T value) {
        out.reset();
        out.writeBytes(prefix);
        try {
            writer.write(value, encoder);
            encoder.flush();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return out.toByteArray();
    }
}
