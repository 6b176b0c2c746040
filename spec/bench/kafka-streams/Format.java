/** What `filter` and `count` do with a record, in one format. V is a decoded page view. */
interface Format<V> {
    V decode(byte[] bytes);

    boolean passesFilter(V view);

    String user(V view);

    byte[] encodeProjection(V view);

    byte[] encodeCount(V view, long count);

    static Format<?> named(String name) {
        return switch (name) {
            case "avro" -> new AvroFormat();
            case "protobuf" -> new ProtobufFormat();
            default -> new Json();
        };
    }

    final class Json implements Format<Events.View> {
        @Override
        public Events.View decode(byte[] bytes) {
            return Events.decode(bytes);
        }

        @Override
        public boolean passesFilter(Events.View view) {
            return view.passesFilter();
        }

        @Override
        public String user(Events.View view) {
            return view.user;
        }

        @Override
        public byte[] encodeProjection(Events.View view) {
            return Events.encode(view.project());
        }

        @Override
        public byte[] encodeCount(Events.View view, long count) {
            return Events.encode(new Events.Count(view.id, view.user, count));
        }
    }
}
