import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.table.connector.source.LookupTableSource;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.LookupFunction;

/** Nexmark's side input, in which each key's value is its digits. Every subtask has it all in memory. */
class SideTable implements LookupTableSource {
  private static final long KEYS = 10_000;

  public static class Lookup extends LookupFunction {
    private transient Map<Long, List<RowData>> rows;

    @Override public void open(FunctionContext context) {
      rows = new HashMap<>();
      for (long key = 0; key < KEYS; key++) {
        rows.put(key, List.of(GenericRowData.of(key, StringData.fromString(Long.toString(key)))));
      }
    }

    @Override public Collection<RowData> lookup(RowData key) { return rows.getOrDefault(key.getLong(0), List.of()); }
  }

  @Override public LookupRuntimeProvider getLookupRuntimeProvider(LookupContext context) {
    return LookupFunctionProvider.of(new Lookup());
  }

  @Override public SideTable copy() { return this; }
  @Override public String asSummaryString() { return "side input"; }
}
