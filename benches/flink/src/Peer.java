import java.io.IOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.Future;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Runs a benchmark on Flink, and prints one JSON object. {@link Cluster} names the properties that it reads.
 *
 * <pre>
 * write FOLDER EVENTS                       job e's input
 * total JOB EVENTS                          the number and the sum of the results of job a, b, c or d
 * rate JOB WARM_CPU_S MEASURED_CPU_S FOLDER a stretch of steady running, after a warm-up
 * nexmark SQL LAP_FOLDER LAPS WARM_CPU_S N  N whole runs of the query in a file, after a warm-up
 * </pre>
 */
public class Peer {
  public static void main(String[] args) {
    try {
      Files.createDirectories(Path.of(Cluster.WORK, "tmp"));
      System.out.println(switch (args[0]) {
        case "write" -> write(Path.of(args[1]), Long.parseLong(args[2]));
        case "total" -> total(args[1], Long.parseLong(args[2]));
        case "rate" -> rate(args[1], Double.parseDouble(args[2]), Double.parseDouble(args[3]), args[4]);
        case "nexmark" -> new Nexmark(Path.of(args[1]), Path.of(args[2]))
            .measure(Integer.parseInt(args[3]), Double.parseDouble(args[4]), Integer.parseInt(args[5]));
        default -> throw new IllegalArgumentException("no command " + args[0]);
      });
      System.out.flush();
      Runtime.getRuntime().halt(0);
    } catch (Throwable error) { // Flink's threads would keep the process alive.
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
    Cluster.start(Cluster.configuration()).executeJobBlocking(graph(job, events, null));
    return "{\"rows\":" + Tally.ROWS + ",\"sum\":" + Tally.SUM + "}";
  }

  private static String rate(String job, double warmSeconds, double measuredSeconds, String input) throws Exception {
    MiniCluster cluster = Cluster.start(Cluster.configuration());
    JobGraph graph = graph(job, Long.MAX_VALUE / 2, input);
    cluster.submitJob(graph).get();
    Future<?> result = cluster.requestJobResult(graph.getJobID());
    Mark start = markAt(warmSeconds, result);
    Mark end = markAt(start.usage.cpuSeconds() + measuredSeconds, result);
    return "{" + end.usage.since(start.usage).jsonFields(end.events - start.events) + "}";
  }

  private record Mark(long events, Usage usage) {}

  private static Mark markAt(double cpuSeconds, Future<?> result) throws InterruptedException {
    while (!result.isDone()) {
      Usage used = Usage.ofProcess();
      if (used.cpuSeconds() >= cpuSeconds) return new Mark(Tally.eventsRead(), used);
      Thread.sleep(100);
    }
    throw new IllegalStateException("the job ended before the measurement did");
  }

  private static JobGraph graph(String job, long events, String input) {
    StreamExecutionEnvironment env = new StreamExecutionEnvironment(Cluster.configuration());
    if (job.equals("e")) Jobs.files(env, input, Cluster.WORK + "/out");
    else Jobs.generated(env, job, events);
    return env.getStreamGraph().getJobGraph();
  }
}
