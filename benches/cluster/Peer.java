import static java.nio.charset.StandardCharsets.US_ASCII;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.Stores;

/**
 * The two jobs of benches/run cluster in Kafka Streams, with exactly-once.
 *
 * <p>Arguments: BROKERS JOB OUTPUT MESSAGES FOLDER. It prints the seconds and the CPU seconds from its first message
 * to the counting of its last, which leaves out its start and its last commit.
 */
public final class Peer {
    private static final JsonFactory JSON = new JsonFactory();
    private static final Duration WINDOW = Duration.ofSeconds(10);
    /** Its clock is each task's greatest time, so after a shuffle any shorter grace would drop rows. */
    private static final Duration GRACE = Duration.ofDays(1);

    private static final LongAdder COUNTED = new LongAdder();
    private static final AtomicReference<Moment> FIRST = new AtomicReference<>();

    private record Bid(long key, long millis) {}

    private record Moment(long nanos, long cpuNanos) {
        static Moment now() {
            return new Moment(System.nanoTime(), ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos());
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        var builder = new StreamsBuilder();
        String output = arguments[2];
        if (arguments[1].equals("count")) {
            runningCount(builder, output);
        } else {
            windows(builder, output);
        }
        var settings = new Properties();
        settings.putAll(Map.of(
            "bootstrap.servers", arguments[0],
            "application.id", "streams-" + output,
            "state.dir", arguments[4],
            "processing.guarantee", "exactly_once_v2",
            "commit.interval.ms", 1000,
            "num.stream.threads", 2,
            "statestore.cache.max.bytes", 256 << 20,
            "producer.batch.size", 512 << 10,
            "producer.transaction.timeout.ms", 60_000,
            "consumer.max.poll.records", 10_000));
        try (var streams = new KafkaStreams(builder.build(), settings)) {
            streams.start();
            while (COUNTED.sum() < Long.parseLong(arguments[3])) {
                if (streams.state().hasStartedOrFinishedShuttingDown()) {
                    throw new IllegalStateException("Kafka Streams has failed");
                }
                Thread.sleep(5);
            }
            Moment first = FIRST.get();
            Moment last = Moment.now();
            System.out.println((last.nanos - first.nanos) / 1e9 + " " + (last.cpuNanos - first.cpuNanos) / 1e9);
        }
    }

    /** Without the cache, which would merge a key's rows. */
    private static void runningCount(StreamsBuilder builder, String output) {
        var store = Materialized.<Long, Long>as(Stores.inMemoryKeyValueStore("counts"));
        grouped(builder, "bidder", false)
            .aggregate(() -> 0L, Peer::add, store.withValueSerde(Serdes.Long()).withCachingDisabled())
            .toStream()
            .map((bidder, count) -> message(bidder, "{\"bidder\":" + bidder + ",\"value\":" + count + "}"))
            .to(output, Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
    }

    /** With the cache, so a window is written once in each commit that has changed it. */
    private static void windows(StreamsBuilder builder, String output) {
        var store = Materialized.<Long, Long>as(Stores.inMemoryWindowStore("windows", GRACE.plus(WINDOW), WINDOW, false));
        grouped(builder, "auction", true)
            .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
            .aggregate(() -> 0L, Peer::add, store.withValueSerde(Serdes.Long()))
            .toStream()
            .map((at, count) -> message(at.key(),
                "{\"auction\":" + at.key() + ",\"window_start\":\"" + at.window().startTime() + "\",\"bids\":" + count + "}"))
            .to(output, Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
    }

    /** Only the key and the time cross the shuffle, as in wasmill. */
    private static KGroupedStream<Long, byte[]> grouped(StreamsBuilder builder, String key, boolean isTimed) {
        var bids = Serdes.<Bid>serdeFrom((topic, bid) -> null, (topic, bytes) -> parse(bytes, key, isTimed));
        var consumed = Consumed.with(Serdes.ByteArray(), bids);
        if (isTimed) {
            consumed = consumed.withTimestampExtractor((record, earlier) -> ((Bid) record.value()).millis);
        }
        byte[] nothing = new byte[0];
        return builder.stream("in", consumed)
            .map((unused, bid) -> KeyValue.pair(bid.key, nothing))
            .groupByKey(Grouped.with(Serdes.Long(), Serdes.ByteArray()));
    }

    private static Bid parse(byte[] bytes, String keyName, boolean isTimed) {
        if (FIRST.get() == null) {
            FIRST.compareAndSet(null, Moment.now());
        }
        long key = 0;
        long millis = 0;
        try (JsonParser parser = JSON.createParser(bytes)) {
            parser.nextToken();
            for (String name = parser.nextFieldName(); name != null; name = parser.nextFieldName()) {
                parser.nextToken();
                if (name.equals(keyName)) {
                    key = parser.getLongValue();
                } else if (isTimed && name.equals("ts")) {
                    millis = parser.getLongValue();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return new Bid(key, millis);
    }

    private static Long add(Long key, byte[] unused, Long count) {
        COUNTED.increment();
        return count + 1;
    }

    private static KeyValue<byte[], byte[]> message(long key, String value) {
        return KeyValue.pair(Long.toString(key).getBytes(US_ASCII), value.getBytes(US_ASCII));
    }
}
