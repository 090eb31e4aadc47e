import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.source.*;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.table.data.RowData;

/** Replays a Nexmark table for the laps of the current run. */
class LapSource extends NumberedSource<RowData> {
  private static final long WATERMARK_LAG_MILLIS = 4000, WATERMARK_EVERY_MILLIS = 1000;
  private static final int PAUSE_MILLIS = 10, MOST_PAUSES = 3000;

  private final String table;
  /** The field that watermarks follow, or -1 for none. */
  private final int timeField;

  LapSource(String table, int timeField) {
    this.table = table;
    this.timeField = timeField;
  }

  @Override public SourceReader<RowData, Split> createReader(SourceReaderContext context) {
    return new Reader<>(context) {
      final Nexmark.Run run = Nexmark.current;
      final Lap lap = run.tables.get(table)[context.getIndexOfSubtask()];
      int lapsDone, index, pauses;
      long nextWatermark;

      @Override public InputStatus pollNext(ReaderOutput<RowData> out) throws InterruptedException {
        if (next < 0) return InputStatus.NOTHING_AVAILABLE;
        if (lapsDone == run.laps) return awaitResults();
        if (index == 0) {
          run.startClock();
          lap.begin(lapsDone);
        }
        int end = Math.min(index + EVENTS_IN_POLL, lap.rows());
        RowData row = null;
        for (int i = index; i < end; i++) out.collect(row = lap.read(i));
        next += (long) (end - index) * PARALLELISM;
        index = end;
        if (timeField >= 0) advance(row.getLong(timeField), out);
        if (index < lap.rows()) return InputStatus.MORE_AVAILABLE;
        index = 0;
        run.rows.addAndGet(lap.rows());
        lapsDone++;
        return InputStatus.MORE_AVAILABLE;
      }

      /** If they never come, the run ends with too few, which the script reports. */
      private InputStatus awaitResults() throws InterruptedException {
        if (run.results.sum() >= run.awaited || ++pauses > MOST_PAUSES) return InputStatus.END_OF_INPUT;
        Thread.sleep(PAUSE_MILLIS);
        return InputStatus.MORE_AVAILABLE;
      }

      private void advance(long millis, ReaderOutput<RowData> out) {
        if (millis < nextWatermark) return;
        out.emitWatermark(new Watermark(millis - WATERMARK_LAG_MILLIS));
        nextWatermark = millis + WATERMARK_EVERY_MILLIS;
      }
    };
  }
}
