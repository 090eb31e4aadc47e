import java.io.IOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Runs the core jobs on Flink, and prints one JSON object. The folder {@code -Dwork} is for scratch.
 * With {@code -Drocksdb=SIZE}, state is in RocksDB, which has that much memory in all.
 *
 * <pre>
 * write FOLDER EVENTS                       job e's input
 * total JOB EVENTS                          the number and the sum of the results of job a, b, c or d
 * rate JOB WARM_CPU_S MEASURED_CPU_S FOLDER a stretch of steady running, after a warm-up
 * </pre>
 */
public class Peer {
  private static final String WORK = System.getProperty("work");
  private static final String ROCKSDB_MEMORY = System.getProperty("rocksdb");

  public static void main(String[] args) {
    try {
      Files.createDirectories(Path.of(WORK, "tmp"));
      System.out.println(switch (args[0]) {
        case "write" -> write(Path.of(args[1]), Long.parseLong(args[2]));
        case "total" -> total(args[1], Long.parseLong(args[2]));
        case "rate" -> rate(args[1], Double.parseDouble(args[2]), Double.parseDouble(args[3]), args[4]);
        default -> throw new IllegalArgumentException("no command " + args[0]);
      });
      System.out.flush();
      Runtime.getRuntime().halt(0);
    } catch (Exception error) {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static String write(Path folder, long events) throws IOException {
    Files.createDirectories(folder);
    Bid bid = new Bid();
    for (int file = 0; file < Jobs.PARALLELISM; file++) {
      try (Writer out = Files.newBufferedWriter(folder.resolve(file + ".jsonl"))) {
        for (long i = file; i < events; i += Jobs.PARALLELISM) {
          bid.become(i);
          out.write("{\"auction\":" + bid.auction + ",\"bidder\":" + bid.bidder + ",\"price\":" + bid.price
              + ",\"ts\":" + bid.ts + "}\n");
        }
      }
    }
    return "{}";
  }

  private static String total(String job, long events) throws Exception {
    cluster().executeJobBlocking(graph(job, events, null));
    return "{\"rows\":" + Tally.ROWS + ",\"sum\":" + Tally.SUM + "}";
  }

  private static String rate(String job, double warmSeconds, double measuredSeconds, String input) throws Exception {
    MiniCluster cluster = cluster();
    JobGraph graph = graph(job, Long.MAX_VALUE / 2, input);
    cluster.submitJob(graph).get();
    Future<?> result = cluster.requestJobResult(graph.getJobID());
    Mark start = markAt(warmSeconds, result);
    Mark end = markAt(start.cpuSeconds + measuredSeconds, result);
    String peak = Files.readString(Path.of("/proc/self/status")).replaceAll("(?s).*VmHWM:\\s*(\\d+).*", "$1");
    return "{\"rows\":" + (end.events - start.events) + ",\"cpu_seconds\":" + (end.cpuSeconds - start.cpuSeconds)
        + ",\"seconds\":" + (end.seconds - start.seconds) + ",\"peak_memory_bytes\":" + Long.parseLong(peak) * 1024 + "}";
  }

  private record Mark(long events, double cpuSeconds, double seconds) {}

  private static Mark markAt(double cpuSeconds, Future<?> result) throws InterruptedException {
    while (!result.isDone()) {
      double used = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
      if (used >= cpuSeconds) return new Mark(Tally.eventsRead(), used, System.nanoTime() / 1e9);
      Thread.sleep(100);
    }
    throw new IllegalStateException("the job ended before the measurement did");
  }

  private static JobGraph graph(String job, long events, String input) {
    StreamExecutionEnvironment env = new StreamExecutionEnvironment(configuration());
    if (job.equals("e")) Jobs.files(env, input, WORK + "/out");
    else Jobs.generated(env, job, events);
    return env.getStreamGraph().getJobGraph();
  }

  private static MiniCluster cluster() throws Exception {
    MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
        .setConfiguration(configuration())
        .setCommonBindAddress("127.0.0.1")
        .setNumTaskManagers(1)
        .setNumSlotsPerTaskManager(Jobs.PARALLELISM)
        .build());
    cluster.start();
    return cluster;
  }

  private static Configuration configuration() {
    Configuration config = new Configuration();
    for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
        "taskmanager.host", "taskmanager.bind-host")) {
      config.setString(key, "127.0.0.1");
    }
    config.setString("rest.bind-port", "0");
    config.setString("parallelism.default", Integer.toString(Jobs.PARALLELISM));
    config.setString("pipeline.object-reuse", "true");
    config.setString("pipeline.generic-types", "false");
    config.setString("state.backend.type", ROCKSDB_MEMORY == null ? "hashmap" : "rocksdb");
    if (ROCKSDB_MEMORY != null) {
      config.setString("state.backend.rocksdb.memory.managed", "false");
      config.setString("state.backend.rocksdb.memory.fixed-per-tm", ROCKSDB_MEMORY);
      config.setString("state.backend.rocksdb.use-bloom-filter", "true");
      config.setString("execution.checkpointing.incremental", "true");
    }
    config.setString("restart-strategy.type", "none");
    config.setString("execution.checkpointing.interval", "1 s");
    config.setString("execution.checkpointing.storage", "filesystem");
    config.setString("execution.checkpointing.dir", "file://" + WORK + "/checkpoints");
    config.setString("io.tmp.dirs", WORK + "/tmp");
    config.setString("web.tmpdir", WORK + "/tmp");
    return config;
  }
}
