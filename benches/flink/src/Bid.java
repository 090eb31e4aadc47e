import java.io.IOException;
import org.apache.flink.api.common.serialization.SerializerConfig;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeutils.SimpleTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.base.TypeSerializerSingleton;
import org.apache.flink.api.java.typeutils.GenericTypeInfo;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;

/** One event, the same as wasmill's {@code bids} source gives. */
public class Bid {
  public long auction, bidder, price, ts;

  /** Becomes event {@code i}: 10,000 a second, on about 1,000 live auctions, half on 10 hot ones. */
  Bid become(long i) {
    long h = (i + 1) * 0x9E3779B97F4A7C15L; // splitmix64
    h = (h ^ (h >>> 30)) * 0xBF58476D1CE4E5B9L;
    h = (h ^ (h >>> 27)) * 0x94D049BB133111EBL;
    h ^= h >>> 31;
    long base = i / 1000, r = (h >>> 1) & 0xFFFFF;
    auction = (h & 1) == 0 ? (base / 100 + 1 + r % 10) * 100 : base + r % 1000;
    bidder = (h >>> 21) % 1_000_000;
    price = 1 + (h >>> 44) % 10_000;
    ts = i / 10;
    return this;
  }

  /** With a serializer of its own, which is faster than Flink's reflective one. */
  static TypeInformation<Bid> type() {
    return new Type();
  }

  static class Type extends GenericTypeInfo<Bid> {
    Type() { super(Bid.class); }
    @Override public TypeSerializer<Bid> createSerializer(SerializerConfig config) { return new Serializer(); }
  }

  public static class Serializer extends TypeSerializerSingleton<Bid> {
    @Override public boolean isImmutableType() { return false; }
    @Override public Bid createInstance() { return new Bid(); }
    @Override public int getLength() { return 32; }
    @Override public Bid copy(Bid from) { return copy(from, new Bid()); }
    @Override public void copy(DataInputView in, DataOutputView out) throws IOException { out.write(in, 32); }
    @Override public Bid deserialize(DataInputView in) throws IOException { return deserialize(new Bid(), in); }
    @Override public TypeSerializerSnapshot<Bid> snapshotConfiguration() { return new Snapshot(); }

    @Override public Bid copy(Bid from, Bid to) {
      to.auction = from.auction;
      to.bidder = from.bidder;
      to.price = from.price;
      to.ts = from.ts;
      return to;
    }

    @Override public void serialize(Bid bid, DataOutputView out) throws IOException {
      out.writeLong(bid.auction);
      out.writeLong(bid.bidder);
      out.writeLong(bid.price);
      out.writeLong(bid.ts);
    }

    @Override public Bid deserialize(Bid bid, DataInputView in) throws IOException {
      bid.auction = in.readLong();
      bid.bidder = in.readLong();
      bid.price = in.readLong();
      bid.ts = in.readLong();
      return bid;
    }
  }

  public static class Snapshot extends SimpleTypeSerializerSnapshot<Bid> {
    public Snapshot() { super(Serializer::new); }
  }
}
