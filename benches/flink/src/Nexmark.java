import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.Stream;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.util.FileUtils;

/** Runs one Nexmark query several times, each from empty state to the end of its input. */
class Nexmark {
  /** What the sources and the sink of one run share. */
  static class Run {
    final Map<String, Lap[]> tables;
    final int laps;
    final AtomicLong rows = new AtomicLong();
    final LongAdder results = new LongAdder();
    /** The sources stay open until there are this many results, since Flink fires no wall-clock window as a job ends. */
    final long awaited;
    private volatile Usage start;

    Run(Map<String, Lap[]> tables, int laps, boolean awaitsBids) {
      this.tables = tables;
      this.laps = laps;
      awaited = awaitsBids ? Arrays.stream(tables.get("bid")).mapToLong(Lap::rows).sum() * laps : 0;
    }

    /** Only the first call counts, so deployment is not timed. */
    synchronized void startClock() {
      if (start == null) start = Usage.lessCompiler();
    }
  }

  static volatile Run current;

  private final Map<String, Lap[]> tables = new HashMap<>();
  private final JobGraph graph;
  private final MiniCluster cluster;
  private final Configuration config = Cluster.configuration();

  Nexmark(Path query, Path lapFolder) throws Exception {
    config.setString("taskmanager.memory.managed.size", "512m"); // Windows buffer their input there.
    graph = new Planner(lapFolder, tables).plan(query, config);
    cluster = Cluster.start(config);
    shareClassLoader(cluster);
  }

  /**
   * Flink gives each job a class loader of its own, and so compiles the planner's generated code into new classes, which
   * would undo the warm-up. The switch that prevents it has no setting.
   */
  private static void shareClassLoader(MiniCluster cluster) throws ReflectiveOperationException {
    Object taskManager = ((List<?>) field(cluster, "taskManagers").get(cluster)).get(0);
    Object libraries = field(taskManager, "libraryCacheManager").get(taskManager);
    field(libraries, "wrapsSystemClassLoader").setBoolean(libraries, true);
  }

  private static Field field(Object owner, String name) throws NoSuchFieldException {
    Field field = owner.getClass().getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }

  String measure(int laps, double warmCpuSeconds, int rounds) throws Exception {
    // Several shorter runs, so that the compiler has also seen a job start and end.
    Usage start = Usage.lessCompiler();
    while (Usage.lessCompiler().since(start).cpuSeconds() < warmCpuSeconds) run((laps + 2) / 3);
    List<String> reports = new ArrayList<>();
    for (int round = 0; round < rounds; round++) reports.add(run(laps));
    return "{\"runs\":" + reports + "}";
  }

  private String run(int laps) throws Exception {
    System.gc(); // No run pays for the state of the one before.
    Usage.resetPeakMemory();
    Run run = current = new Run(tables, laps, config.contains(Planner.BID_COUNT));
    graph.setJobID(new JobID());
    cluster.executeJobBlocking(graph);
    String cost = Usage.lessCompiler().since(run.start).jsonFields(run.rows.get());
    return "{" + cost + ",\"results\":" + (config.contains(Planner.PARTITION_BY) ? takeLines() : run.results.sum()) + "}";
  }

  /** Counts the lines of the committed files, and deletes all. */
  private static long takeLines() throws IOException {
    long count = 0;
    try (Stream<Path> paths = Files.walk(Planner.FILES)) {
      for (Path file : paths.filter(path -> path.getFileName().toString().startsWith("part-")).toList()) {
        try (Stream<String> lines = Files.lines(file)) {
          count += lines.count();
        }
      }
    }
    FileUtils.deleteDirectory(Planner.FILES.toFile());
    return count;
  }
}
