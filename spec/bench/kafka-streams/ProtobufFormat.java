import bench.protobuf.Count;
import bench.protobuf.Projection;
import bench.protobuf.View;
import com.google.protobuf.CodedOutputStream;
import com.google.protobuf.MessageLite;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;

/** Generated classes, which read any version of a message, so the writer's schema is not fetched. */
final class ProtobufFormat implements Format<View> {
    /** After the id, a zero names the file's first message. */
    private static final int START = Registry.PREFIX_BYTES + 1;

    private final byte[] prefix = Registry.outputPrefix();

    @Override
    public View decode(byte[] bytes) {
        if (bytes[0] != 0 || bytes[START - 1] != 0) {
            throw new IllegalArgumentException("not a page view");
        }
        try {
            return View.parser().parseFrom(bytes, START, bytes.length - START);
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
        return view.getUser();
    }

    @Override
    public byte[] encodeProjection(View view) {
        return encode(Projection.newBuilder()
                .setId(view.getId())
                .setUser(view.getUser())
                .setPage(view.getPage())
                .setBytes(view.getBytes())
                .build());
    }

    @Override
    public byte[] encodeCount(View view, long count) {
        return encode(Count.newBuilder().setId(view.getId()).setUser(view.getUser()).setCount(count).build());
    }

    private byte[] encode(MessageLite message) {
        byte[] bytes = Arrays.copyOf(prefix, START + message.getSerializedSize());
        try {
            message.writeTo(CodedOutputStream.newInstance(bytes, START, bytes.length - START));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return bytes;
    }
}
