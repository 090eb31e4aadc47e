import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.types.RowKind;

/** A sink that counts the rows of a query's final result: inserts less deletes, since an update adds none. */
class CountingTable implements DynamicTableSink, Sink<RowData> {
  /** A field to sum in place of that, in a result that has only inserts; or -1. */
  private final int summedField;

  CountingTable(int summedField) {
    this.summedField = summedField;
  }

  /** Like Flink's own blackhole sink, it spares the query the update-before rows. */
  @Override public ChangelogMode getChangelogMode(ChangelogMode offered) {
    ChangelogMode.Builder taken = ChangelogMode.newBuilder();
    offered.getContainedKinds().stream().filter(kind -> kind != RowKind.UPDATE_BEFORE).forEach(taken::addContainedKind);
    return taken.build();
  }

  @Override public SinkRuntimeProvider getSinkRuntimeProvider(Context context) { return SinkV2Provider.of(this); }
  @Override public DynamicTableSink copy() { return this; }
  @Override public String asSummaryString() { return "count"; }

  @Override public SinkWriter<RowData> createWriter(WriterInitContext context) {
    return new SinkWriter<>() {
      long rows;

      @Override public void write(RowData row, SinkWriter.Context context) {
        RowKind kind = row.getRowKind();
        if (summedField >= 0) Nexmark.current.results.add(row.getLong(summedField));
        else if (kind == RowKind.INSERT) rows++;
        else if (kind == RowKind.DELETE) rows--;
      }

      @Override public void close() { Nexmark.current.results.add(rows); }
      @Override public void flush(boolean end) {}
    };
  }
}
