import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.flink.core.memory.MemorySegment;
import org.apache.flink.core.memory.MemorySegmentFactory;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.data.binary.BinaryRowData;
import org.apache.flink.table.data.writer.BinaryRowWriter;
import org.apache.flink.table.types.logical.RowType;

/**
 * One subtask's share of one lap of a Nexmark table, with only the columns that the query reads. The rows lie end to end
 * in one array, in Flink's binary layout: the collector has nothing to trace, and a shuffle copies them as they are.
 */
class Lap {
  private static final long PEOPLE = 20_000, AUCTIONS = 60_000, MILLIS = 100_000;

  private final MemorySegment[] bytes;
  private final int[] offsets;
  /** Where in a row its ids and times are, and how much each grows from one lap to the next. */
  private final int[] movingOffsets;
  private final long[] steps;
  private final BinaryRowData row;
  /** The lap that the rows hold, and how far each is moved as it is next read. */
  private long held, move;

  /** Takes the rows of {@code subtask} from a CSV file without quotes, which is named for its table. */
  Lap(Path folder, String table, RowType type, int subtask) throws IOException {
    List<String> names = type.getFieldNames();
    row = new BinaryRowData(names.size());
    int[] moving = IntStream.range(0, names.size()).filter(field -> step(table, names.get(field)) != 0).toArray();
    int header = BinaryRowData.calculateBitSetWidthInBytes(names.size());
    movingOffsets = Arrays.stream(moving).map(field -> header + field * Long.BYTES).toArray();
    steps = Arrays.stream(moving).mapToLong(field -> step(table, names.get(field))).toArray();

    BinaryRowWriter writer = new BinaryRowWriter(row);
    IntStream.Builder ends = IntStream.builder().add(0);
    byte[] packed = new byte[1 << 20];
    int size = 0;
    try (BufferedReader lines = Files.newBufferedReader(folder.resolve(table + ".csv"))) {
      int[] cells = names.stream().mapToInt(List.of(lines.readLine().split(","))::indexOf).toArray();
      int number = 0;
      for (String line; (line = lines.readLine()) != null; ) {
        if (number++ % Jobs.PARALLELISM != subtask) continue;
        write(writer, type, line.split(","), cells);
        if (size + row.getSizeInBytes() > packed.length) packed = Arrays.copyOf(packed, 2 * packed.length);
        row.getSegments()[0].get(0, packed, size, row.getSizeInBytes());
        ends.add(size += row.getSizeInBytes());
      }
    }
    bytes = new MemorySegment[] {MemorySegmentFactory.wrap(Arrays.copyOf(packed, size))};
    offsets = ends.build().toArray();
  }

  private static long step(String table, String column) {
    return switch (column) {
      case "id" -> table.equals("person") ? PEOPLE : AUCTIONS;
      case "seller", "bidder" -> PEOPLE;
      case "auction" -> AUCTIONS;
      case "date_time", "expires" -> MILLIS;
      default -> 0;
    };
  }

  private static void write(BinaryRowWriter writer, RowType type, String[] line, int[] cells) {
    writer.reset();
    for (int field = 0; field < cells.length; field++) {
      String cell = line[cells[field]];
      switch (type.getTypeAt(field).getTypeRoot()) {
        case BIGINT -> writer.writeLong(field, Long.parseLong(cell));
        case VARCHAR -> writer.writeString(field, StringData.fromString(cell));
        default -> writer.writeTimestamp(field, TimestampData.fromInstant(Instant.parse(cell)), 3);
      }
    }
    writer.complete();
  }

  int rows() {
    return offsets.length - 1;
  }

  /** Every row must then be read exactly once, since reading moves it. */
  void begin(long lap) {
    move = lap - held;
    held = lap;
  }

  BinaryRowData read(int index) {
    int start = offsets[index];
    for (int field = 0; field < steps.length; field++) {
      int at = start + movingOffsets[field];
      bytes[0].putLong(at, bytes[0].getLong(at) + move * steps[field]);
    }
    row.pointTo(bytes, start, offsets[index + 1] - start);
    return row;
  }
}
