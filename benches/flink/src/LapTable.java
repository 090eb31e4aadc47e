import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.ProviderContext;
import org.apache.flink.table.connector.source.DataStreamScanProvider;
import org.apache.flink.table.connector.source.ScanTableSource;
import org.apache.flink.table.connector.source.abilities.SupportsProjectionPushDown;
import org.apache.flink.table.connector.source.abilities.SupportsSourceWatermark;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.RowType;

/** A Nexmark table as the planner sees it. Once it has a plan, the columns that remain are loaded into memory. */
class LapTable implements ScanTableSource, SupportsProjectionPushDown, SupportsSourceWatermark {
  private final String name;
  private final Path folder;
  private final Map<String, Lap[]> loaded;
  private DataType columns;
  private boolean watermarks;

  LapTable(String name, DataType columns, Path folder, Map<String, Lap[]> loaded) {
    this.name = name;
    this.columns = columns;
    this.folder = folder;
    this.loaded = loaded;
  }

  @Override public ChangelogMode getChangelogMode() { return ChangelogMode.insertOnly(); }
  @Override public String asSummaryString() { return name; }
  @Override public boolean supportsNestedProjection() { return false; }
  @Override public void applyProjection(int[][] fields, DataType projected) { columns = projected; }
  @Override public void applySourceWatermark() { watermarks = true; }

  @Override public LapTable copy() {
    LapTable copy = new LapTable(name, columns, folder, loaded);
    copy.watermarks = watermarks;
    return copy;
  }

  @Override public ScanRuntimeProvider getScanRuntimeProvider(ScanContext context) {
    return new DataStreamScanProvider() {
      @Override public boolean isBounded() { return false; }

      @Override public DataStream<RowData> produceDataStream(ProviderContext provider, StreamExecutionEnvironment env) {
        RowType type = (RowType) columns.getLogicalType();
        if (loaded.put(name, load(type)) != null) throw new IllegalStateException("the plan reads " + name + " twice");
        LapSource source = new LapSource(name, watermarks ? type.getFieldIndex("date_time") : -1);
        return env.fromSource(source, WatermarkStrategy.noWatermarks(), name, InternalTypeInfo.of(type));
      }
    };
  }

  private Lap[] load(RowType type) {
    Lap[] shares = new Lap[Jobs.PARALLELISM];
    try {
      for (int subtask = 0; subtask < shares.length; subtask++) shares[subtask] = new Lap(folder, name, type, subtask);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return shares;
  }
}
