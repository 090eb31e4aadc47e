import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.source.*;
import org.apache.flink.core.io.InputStatus;

/** The events of the core jobs. */
class BidSource extends NumberedSource<Bid> {
  private final long events;
  private final boolean watermarks;

  BidSource(long events, boolean watermarks) {
    this.events = events;
    this.watermarks = watermarks;
  }

  @Override public SourceReader<Bid, Split> createReader(SourceReaderContext context) {
    return new Reader<>(context) {
      final Bid bid = new Bid();
      long nextWatermark = 0;

      @Override public InputStatus pollNext(ReaderOutput<Bid> out) {
        if (next < 0) return InputStatus.NOTHING_AVAILABLE;
        long i = next;
        for (int k = 0; k < EVENTS_IN_POLL && i < events; k++, i += PARALLELISM) out.collect(bid.become(i), bid.ts);
        next = i;
        Tally.read((int) (i % PARALLELISM), i / PARALLELISM);
        if (watermarks && bid.ts >= nextWatermark) {
          out.emitWatermark(new Watermark(bid.ts - 1));
          nextWatermark = bid.ts + 1000;
        }
        return next >= events ? InputStatus.END_OF_INPUT : InputStatus.MORE_AVAILABLE;
      }
    };
  }
}
