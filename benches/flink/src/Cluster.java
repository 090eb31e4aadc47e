import java.util.List;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;

/**
 * Flink in this process, on loopback. The folder {@code -Dwork} is for scratch.
 * With {@code -Drocksdb=SIZE}, state is in RocksDB, which has that much memory in all.
 */
class Cluster {
  static final String WORK = System.getProperty("work");
  private static final String ROCKSDB_MEMORY = System.getProperty("rocksdb");

  static MiniCluster start(Configuration config) throws Exception {
    MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
        .setConfiguration(config)
        .setCommonBindAddress("127.0.0.1")
        .setNumTaskManagers(1)
        .setNumSlotsPerTaskManager(Jobs.PARALLELISM)
        .build());
    cluster.start();
    return cluster;
  }

  static Configuration configuration() {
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
