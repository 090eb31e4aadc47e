import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.source.*;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;

/** Subtask s of P emits events s, s + P, s + 2P and so on. Its position is checkpointed. */
class BidSource implements Source<Bid, BidSource.Split, BidSource.Split> {
  private static final int PARALLELISM = Jobs.PARALLELISM;

  record Split(long next) implements SourceSplit {
    @Override public String splitId() { return Long.toString(next % PARALLELISM); }
  }

  private final long events;
  private final boolean watermarks;

  BidSource(long events, boolean watermarks) {
    this.events = events;
    this.watermarks = watermarks;
  }

  @Override public Boundedness getBoundedness() { return Boundedness.CONTINUOUS_UNBOUNDED; }
  @Override public SimpleVersionedSerializer<Split> getSplitSerializer() { return new SplitSerializer(); }
  @Override public SimpleVersionedSerializer<Split> getEnumeratorCheckpointSerializer() { return new SplitSerializer(); }

  @Override public SourceReader<Bid, Split> createReader(SourceReaderContext context) {
    return new SourceReader<>() {
      final Bid bid = new Bid();
      final CompletableFuture<Void> assigned = new CompletableFuture<>();
      long next = -1, nextWatermark = 0;

      @Override public InputStatus pollNext(ReaderOutput<Bid> out) {
        if (next < 0) return InputStatus.NOTHING_AVAILABLE;
        long i = next;
        for (int k = 0; k < 64 && i < events; k++, i += PARALLELISM) out.collect(bid.become(i), bid.ts);
        next = i;
        Tally.read((int) (i % PARALLELISM), i / PARALLELISM);
        if (watermarks && bid.ts >= nextWatermark) {
          out.emitWatermark(new Watermark(bid.ts - 1));
          nextWatermark = bid.ts + 1000;
        }
        return next >= events ? InputStatus.END_OF_INPUT : InputStatus.MORE_AVAILABLE;
      }

      @Override public void addSplits(List<Split> splits) {
        next = splits.get(0).next();
        assigned.complete(null);
      }

      @Override public void start() { if (next < 0) context.sendSplitRequest(); }
      @Override public List<Split> snapshotState(long id) { return next < 0 ? List.of() : List.of(new Split(next)); }
      @Override public CompletableFuture<Void> isAvailable() { return assigned; }
      @Override public void notifyNoMoreSplits() {}
      @Override public void close() {}
    };
  }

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
