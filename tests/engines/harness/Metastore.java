import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/**
 * Serves a Hive metastore on loopback, which HiveMetaStore cannot be told to do. Its database is in memory, and its one
 * argument is the warehouse.
 */
public class Metastore {
  public static void main(String[] arguments) throws Exception {
    // Parts of the metastore make a configuration of their own, and each one reads the system properties.
    System.setProperty("hive.metastore.warehouse.dir", arguments[0]);
    System.setProperty("javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true");
    System.setProperty("datanucleus.schema.autoCreateAll", "true");
    System.setProperty("hive.metastore.schema.verification", "false");
    // Spark leaves out the default pool.
    System.setProperty("datanucleus.connectionPoolingType", "HikariCP");
    var settings = new HiveConf();
    // Iceberg's clients take a lock for each commit, and the tables for locks are not made on demand.
    TxnDbUtil.prepDb(settings);
    var handler = HiveMetaStore.newRetryingHMSHandler("metastore", settings, false);

    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", 0));
    var processor = new TSetIpAddressProcessor<>(handler);
    var server = new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(processor));
    System.out.println("serving thrift://127.0.0.1:" + socket.getServerSocket().getLocalPort());
    server.serve();
  }
}
