import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.connector.source.*;
import org.apache.flink.core.io.SimpleVersionedSerializer;

/** Subtask s of P emits events s, s + P, s + 2P and so on. Its position is checkpointed. */
abstract class NumberedSource<T> implements Source<T, NumberedSource.Split, NumberedSource.Split> {
  static final int PARALLELISM = Jobs.PARALLELISM;
  static final int EVENTS_IN_POLL = 64;

  record Split(long next) implements SourceSplit {
    @Override public String splitId() { return Long.toString(next % PARALLELISM); }
  }

  abstract static class Reader<T> implements SourceReader<T, Split> {
    private final SourceReaderContext context;
    private final CompletableFuture<Void> assigned = new CompletableFuture<>();
    /** The number of the next event, or -1 until there is a split. */
    long next = -1;

    Reader(SourceReaderContext context) { this.context = context; }

    @Override public void addSplits(List<Split> splits) {
      next = splits.get(0).next();
      assigned.complete(null);
    }

    @Override public void start() { if (next < 0) context.sendSplitRequest(); }
    @Override public List<Split> snapshotState(long id) { return next < 0 ? List.of() : List.of(new Split(next)); }
    @Override public CompletableFuture<Void> isAvailable() { return assigned; }
    @Override public void notifyNoMoreSplits() {}
    @Override public void close() {}
  }

  @Override public Boundedness getBoundedness() { return Boundedness.CONTINUOUS_UNBOUNDED; }
  @Override public SimpleVersionedSerializer<Split> getSplitSerializer() { return new SplitSerializer(); }
  @Override public SimpleVersionedSerializer<Split> getEnumeratorCheckpointSerializer() { return new SplitSerializer(); }

  @Override public SplitEnumerator<Split, Split> createEnumerator(SplitEnumeratorContext<Split> context) {
    return new SplitEnumerator<>() {
      @Override public void handleSplitRequest(int subtask, String host) { context.assignSplit(new Split(subtask), subtask); }
      @Override public Split snapshotState(long id) { return new Split(0); }
      @Override public void addSplitsBack(List<Split> splits, int subtask) {}
      @Override public void addReader(int subtask) {}
      @Override public void start() {}
      @Override public void close() {}
    };
  }

  @Override public SplitEnumerator<Split, Split> restoreEnumerator(SplitEnumeratorContext<Split> context, Split state) {
    return createEnumerator(context);
  }

  static class SplitSerializer implements SimpleVersionedSerializer<Split> {
    @Override public int getVersion() { return 1; }
    @Override public byte[] serialize(Split split) { return ByteBuffer.allocate(8).putLong(split.next()).array(); }
    @Override public Split deserialize(int version, byte[] bytes) { return new Split(ByteBuffer.wrap(bytes).getLong()); }
  }
}
