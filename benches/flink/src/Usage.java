import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** A reading of this process's clocks, or the difference between two. */
record Usage(double cpuSeconds, double seconds) {
  private static final Path PROCESS = Path.of("/proc/self");
  private static final double TICKS_IN_SECOND = 100;

  static Usage ofProcess() {
    long nanos = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    return new Usage(nanos / 1e9, System.nanoTime() / 1e9);
  }

  /** Leaves out the JIT compiler, whose work a long job would soon have behind it. */
  static Usage lessCompiler() {
    long ticks = 0;
    try (DirectoryStream<Path> threads = Files.newDirectoryStream(PROCESS.resolve("task"))) {
      for (Path thread : threads) ticks += compilerTicks(thread);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    Usage all = ofProcess();
    return new Usage(all.cpuSeconds - ticks / TICKS_IN_SECOND, all.seconds);
  }

  private static long compilerTicks(Path thread) {
    String stat;
    try {
      stat = Files.readString(thread.resolve("stat"));
    } catch (IOException ended) { // The compiler's threads never end.
      return 0;
    }
    if (!stat.contains("(C1 Compiler") && !stat.contains("(C2 Compiler")) return 0;
    String[] fields = stat.substring(stat.lastIndexOf(')') + 2).split(" ");
    return Long.parseLong(fields[11]) + Long.parseLong(fields[12]); // utime and stime
  }

  static void resetPeakMemory() throws IOException {
    Files.writeString(PROCESS.resolve("clear_refs"), "5");
  }

  Usage since(Usage start) {
    return new Usage(cpuSeconds - start.cpuSeconds, seconds - start.seconds);
  }

  String jsonFields(long rows) throws IOException {
    String peakKib = Files.readString(PROCESS.resolve("status")).replaceAll("(?s).*VmHWM:\\s*(\\d+).*", "$1");
    return "\"rows\":" + rows + ",\"cpu_seconds\":" + cpuSeconds + ",\"seconds\":" + seconds
        + ",\"peak_memory_bytes\":" + Long.parseLong(peakKib) * 1024;
  }
}
