import java.io.IOException;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The five core jobs. */
public class Jobs {
  static final int PARALLELISM = 2;

  public static class Out { public long key, end, value; }

  /** Jobs a to d, on {@code events} generated events. */
  static void generated(StreamExecutionEnvironment env, String job, long events) {
    DataStream<Bid> bids =
        env.fromSource(new BidSource(events, job.equals("d")), WatermarkStrategy.noWatermarks(), "bids", Bid.type());
    DataStream<Out> out = switch (job) {
      case "a" -> bids.map(new Convert()).filter(row -> row.key % 2 == 1);
      case "b" -> bids.keyBy(new ByAuction()).process(new Running(true));
      case "c" -> bids.keyBy(new ByBidder()).process(new Running(false));
      // Through 2 s panes, which is faster than Flink's sliding windows alone.
      case "d" -> bids.keyBy(new ByAuction())
          .window(TumblingEventTimeWindows.of(Duration.ofSeconds(2)))
          .aggregate(new AddOne(), new Emit())
          .keyBy(new ByKey())
          .window(SlidingEventTimeWindows.of(Duration.ofSeconds(10), Duration.ofSeconds(2)))
          .aggregate(new AddPane(), new Emit());
      default -> throw new IllegalArgumentException("no job " + job);
    };
    out.sinkTo(new Tally());
  }

  /** Job e, from the JSON Lines files in one folder to another. */
  static void files(StreamExecutionEnvironment env, String input, String output) {
    var lines = FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(input)).build();
    env.fromSource(lines, WatermarkStrategy.noWatermarks(), "files")
        .map(new Parse(), Bid.type())
        .assignTimestampsAndWatermarks(
            WatermarkStrategy.<Bid>forMonotonousTimestamps().withTimestampAssigner((bid, previous) -> bid.ts))
        .keyBy(new ByAuction())
        .window(TumblingEventTimeWindows.of(Duration.ofSeconds(10)))
        .aggregate(new AddPrice(), new Emit())
        .map(row -> "{\"auction\":" + row.key + ",\"end\":" + row.end + ",\"value\":" + row.value + "}")
        .sinkTo(FileSink.forRowFormat(new Path(output), new SimpleStringEncoder<String>())
            .withBucketAssigner(new BasePathBucketAssigner<>())
            .withRollingPolicy(OnCheckpointRollingPolicy.build())
            .build());
  }

  static class ByAuction implements KeySelector<Bid, Long> {
    @Override public Long getKey(Bid bid) { return bid.auction; }
  }

  static class ByBidder implements KeySelector<Bid, Long> {
    @Override public Long getKey(Bid bid) { return bid.bidder; }
  }

  static class ByKey implements KeySelector<Out, Long> {
    @Override public Long getKey(Out row) { return row.key; }
  }

  static class Convert extends RichMapFunction<Bid, Out> {
    transient Out row;

    @Override public void open(OpenContext context) { row = new Out(); }

    @Override public Out map(Bid bid) {
      row.key = bid.auction;
      row.end = bid.ts;
      row.value = bid.price * 908 / 1000;
      return row;
    }
  }

  /** The running maximum of an auction's prices, or the running count of a bidder's bids. */
  static class Running extends KeyedProcessFunction<Long, Bid, Out> {
    final boolean maximum;
    transient ValueState<Long> state;
    transient Out row;

    Running(boolean maximum) { this.maximum = maximum; }

    @Override public void open(OpenContext context) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("value", Types.LONG));
      row = new Out();
    }

    @Override public void processElement(Bid bid, Context context, Collector<Out> out) throws IOException {
      Long stored = state.value();
      long value = stored == null ? 0 : stored;
      if (!maximum) state.update(++value);
      else if (bid.price > value) state.update(value = bid.price);
      row.key = maximum ? bid.auction : bid.bidder;
      row.end = bid.ts;
      row.value = value;
      out.collect(row);
    }
  }

  public static class Sum { public long value; }

  abstract static class Add<T> implements AggregateFunction<T, Sum, Long> {
    @Override public Sum createAccumulator() { return new Sum(); }
    @Override public Long getResult(Sum sum) { return sum.value; }
    @Override public Sum merge(Sum into, Sum from) { into.value += from.value; return into; }
  }

  static class AddOne extends Add<Bid> {
    @Override public Sum add(Bid bid, Sum sum) { sum.value++; return sum; }
  }

  static class AddPrice extends Add<Bid> {
    @Override public Sum add(Bid bid, Sum sum) { sum.value += bid.price; return sum; }
  }

  static class AddPane extends Add<Out> {
    @Override public Sum add(Out pane, Sum sum) { sum.value += pane.value; return sum; }
  }

  static class Emit implements WindowFunction<Long, Out, Long, TimeWindow> {
    @Override public void apply(Long key, TimeWindow window, Iterable<Long> result, Collector<Out> out) {
      Out row = new Out();
      row.key = key;
      row.end = window.getEnd();
      row.value = result.iterator().next();
      out.collect(row);
    }
  }

  /** Jackson's streaming parser, for fields in any order. */
  static class Parse extends RichMapFunction<String, Bid> {
    transient JsonFactory factory;
    transient Bid bid;
    transient long seen;
    transient int subtask;

    @Override public void open(OpenContext context) {
      factory = new JsonFactory();
      bid = new Bid();
      subtask = getRuntimeContext().getTaskInfo().getIndexOfThisSubtask();
    }

    @Override public Bid map(String line) throws IOException {
      Tally.read(subtask, ++seen);
      try (JsonParser parser = factory.createParser(line)) {
        parser.nextToken();
        for (String name; (name = parser.nextFieldName()) != null; ) {
          parser.nextToken();
          switch (name) {
            case "auction" -> bid.auction = parser.getLongValue();
            case "bidder" -> bid.bidder = parser.getLongValue();
            case "price" -> bid.price = parser.getLongValue();
            case "ts" -> bid.ts = parser.getLongValue();
            default -> parser.skipChildren();
          }
        }
      }
      return bid;
    }
  }
}
