import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.binary.BinaryStringData;
import org.apache.flink.table.functions.ScalarFunction;

/** How many of a text's bytes have some value. It reads them where they lie. */
public class CountByte extends ScalarFunction {
  public long eval(@DataTypeHint("STRING") StringData text, int value) {
    BinaryStringData bytes = (BinaryStringData) text;
    int found = 0;
    for (int at = 0, size = bytes.getSizeInBytes(); at < size; at++) found += bytes.byteAt(at) == value ? 1 : 0;
    return found;
  }
}
