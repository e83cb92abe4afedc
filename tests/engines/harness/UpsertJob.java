import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.CatalogLoader;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.IcebergSink;

/**
 * Upserts the rows (n % KEYS, n) for n = 0, 1, 2... until it has made COMMITS commits, and stops with a savepoint in
 * the working directory. Given a savepoint, it goes on from there.
 *
 * <p>Arguments: URI WAREHOUSE TOKEN TABLE KEYS COMMITS [SAVEPOINT]
 */
public class UpsertJob {
  public static void main(String[] args) throws Exception {
    // The cluster's threads would keep the process alive after a failure.
    Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
      failure.printStackTrace();
      System.exit(1);
    });
    var catalog = Map.of("uri", args[0], "warehouse", args[1], "token", args[2]);
    var hadoop = new org.apache.hadoop.conf.Configuration();
    var loader = TableLoader.fromCatalog(CatalogLoader.rest("test", hadoop, catalog), TableIdentifier.parse(args[3]));
    long keys = Long.parseLong(args[4]);
    loader.open();
    Table table = loader.loadTable();
    int wanted = table.history().size() + Integer.parseInt(args[5]);

    var settings = Configuration.fromMap(Map.of(
        "execution.checkpointing.interval", "300ms",
        "jobmanager.bind-host", "127.0.0.1",
        "parallelism.default", "1",
        "rest.bind-address", "127.0.0.1",
        "rest.bind-port", "0",
        "restart-strategy.type", "none",
        "taskmanager.bind-host", "127.0.0.1"));
    if (args.length > 6) {
      settings.setString("execution.state-recovery.path", args[6]);
    }
    var environment = StreamExecutionEnvironment.createLocalEnvironment(settings);
    var source = new DataGeneratorSource<RowData>(
        n -> GenericRowData.of(n % keys, n),
        Long.MAX_VALUE,
        RateLimiterStrategy.perSecond(500),
        TypeInformation.of(RowData.class));
    var rows = environment.fromSource(source, WatermarkStrategy.noWatermarks(), "numbers").uid("numbers");
    IcebergSink.forRowData(rows).tableLoader(loader.clone()).upsert(true).uidSuffix("upserts").append();

    JobClient job = environment.executeAsync();
    var result = job.getJobExecutionResult();
    while (table.history().size() < wanted) {
      if (result.isDone()) {
        throw new IllegalStateException("the job ended early: " + result.get());
      }
      Thread.sleep(100);
      table.refresh();
    }
    String directory = "file:" + System.getProperty("user.dir");
    System.out.println(job.stopWithSavepoint(false, directory, SavepointFormatType.CANONICAL).get());
    System.exit(0);
  }
}
