import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;

/** Counts the events read, and is a sink that only counts and sums what it is given. */
class Tally implements Sink<Jobs.Out> {
  /** Keeps the subtasks' counters on different cache lines. */
  private static final int STRIDE = 32;
  private static final AtomicLongArray READ = new AtomicLongArray(Jobs.PARALLELISM * STRIDE);
  static final AtomicLong ROWS = new AtomicLong(), SUM = new AtomicLong();

  static void read(int subtask, long events) {
    READ.lazySet(subtask * STRIDE, events);
  }

  static long eventsRead() {
    long events = 0;
    for (int subtask = 0; subtask < Jobs.PARALLELISM; subtask++) events += READ.get(subtask * STRIDE);
    return events;
  }

  @Override public SinkWriter<Jobs.Out> createWriter(WriterInitContext context) {
    return new SinkWriter<>() {
      long rows, sum;

      @Override public void write(Jobs.Out out, Context context) {
        rows++;
        sum += out.value;
      }

      @Override public void close() {
        ROWS.addAndGet(rows);
        SUM.addAndGet(sum);
      }

      @Override public void flush(boolean end) {}
    };
  }
}
