import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.module.Module;

/**
 * Turns a file of SQL into a job from the replayed tables to a sink. The file has one query, after any number of
 * lines {@code SET 'key' = 'value';} with Flink's options or those below.
 */
class Planner implements Module, DynamicTableSourceFactory, DynamicTableSinkFactory {
  /** Whether the tables have watermarks. They cost something, so only a query that needs them asks. */
  private static final ConfigOption<Boolean> EVENT_TIME =
      ConfigOptions.key("nexmark.event-time").booleanType().defaultValue(false);
  /** The columns by which a sink of CSV files is partitioned. Without them, the sink only counts. */
  static final ConfigOption<String> PARTITION_BY = ConfigOptions.key("nexmark.partition-by").stringType().noDefaultValue();
  /** The column in which windows on processing time count bids. A run's results are then its sum. */
  static final ConfigOption<String> BID_COUNT = ConfigOptions.key("nexmark.bid-count").stringType().noDefaultValue();
  static final Path FILES = Path.of(Cluster.WORK, "out");
  private static final String SIDE_INPUT = "side_input";
  private static final Pattern SETTING = Pattern.compile("^SET '(.+)' = '(.+)';$", Pattern.MULTILINE);
  private static final Map<String, String> COLUMNS = Map.of(
      "person", """
          id BIGINT, name STRING, email_address STRING, credit_card STRING, city STRING, state STRING,
          date_time TIMESTAMP(3), extra STRING, PRIMARY KEY (id) NOT ENFORCED""",
      "auction", """
          id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT, date_time TIMESTAMP(3),
          expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra STRING, PRIMARY KEY (id) NOT ENFORCED""",
      "bid", """
          auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time TIMESTAMP(3),
          extra STRING""");

  private final Path lapFolder;
  private final Map<String, Lap[]> loaded;
  /** Where in a result {@link #BID_COUNT} is, or -1. */
  private int summedField;
  private String partitionBy;

  /** Planning adds to {@code loaded} each table that the query reads. */
  Planner(Path lapFolder, Map<String, Lap[]> loaded) {
    this.lapFolder = lapFolder;
    this.loaded = loaded;
  }

  JobGraph plan(Path query, Configuration config) throws IOException {
    Matcher settings = SETTING.matcher(Files.readString(query));
    while (settings.find()) config.setString(settings.group(1), settings.group(2));
    partitionBy = config.get(PARTITION_BY);
    StreamExecutionEnvironment env = new StreamExecutionEnvironment(config);
    StreamTableEnvironment sql = StreamTableEnvironment.create(env);
    sql.loadModule(factoryIdentifier(), this);
    String watermark = config.get(EVENT_TIME) ? ", WATERMARK FOR date_time AS SOURCE_WATERMARK()" : "";
    COLUMNS.forEach((table, columns) -> sql.executeSql("CREATE TEMPORARY TABLE " + table + " (" + columns + watermark + ")"));
    sql.executeSql("CREATE TEMPORARY TABLE " + SIDE_INPUT + " (`key` BIGINT, `value` STRING)");
    sql.createTemporarySystemFunction("count_byte", CountByte.class);
    Table result = sql.sqlQuery(settings.replaceAll(""));
    summedField = result.getResolvedSchema().getColumnNames().indexOf(config.get(BID_COUNT));
    sql.createStatementSet().add(result.insertInto(sinkFor(result))).attachAsDataStream();
    return env.getStreamGraph().getJobGraph();
  }

  /** Its columns take nulls, or Flink would check every row for them. */
  private TableDescriptor sinkFor(Table result) {
    Schema.Builder schema = Schema.newBuilder();
    result.getResolvedSchema().getColumns().forEach(each -> schema.column(each.getName(), each.getDataType().nullable()));
    if (partitionBy == null) return TableDescriptor.forConnector(factoryIdentifier()).schema(schema.build()).build();
    return TableDescriptor.forConnector("filesystem")
        .schema(schema.build())
        .partitionedBy(partitionBy.split(","))
        .format("csv")
        .option("path", FILES.toUri().toString())
        .option("sink.rolling-policy.rollover-interval", "1 min")
        .build();
  }

  @Override public DynamicTableSource createDynamicTableSource(Context context) {
    String name = context.getObjectIdentifier().getObjectName();
    return name.equals(SIDE_INPUT) ? new SideTable() : new LapTable(name, context.getPhysicalRowDataType(), lapFolder, loaded);
  }

  /** A module's factory makes every sink, whatever its connector. */
  @Override public Optional<DynamicTableSinkFactory> getTableSinkFactory() {
    return partitionBy == null ? Optional.of(this) : Optional.empty();
  }

  @Override public DynamicTableSink createDynamicTableSink(Context context) { return new CountingTable(summedField); }
  @Override public Optional<DynamicTableSourceFactory> getTableSourceFactory() { return Optional.of(this); }
  @Override public String factoryIdentifier() { return "nexmark"; }
  @Override public Set<ConfigOption<?>> requiredOptions() { return Set.of(); }
  @Override public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }
}
