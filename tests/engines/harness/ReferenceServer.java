// The package gives access to the reference server's adapter.
package org.apache.iceberg.rest;

import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.iceberg.CatalogUtil;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;

/**
 * Serves Iceberg's reference REST catalog on loopback, which RESTCatalogServer cannot be told to do. The arguments are
 * the properties of the catalog behind it, as KEY=VALUE.
 */
public class ReferenceServer {
  public static void main(String[] arguments) throws Exception {
    Map<String, String> properties = new HashMap<>();
    for (String argument : arguments) {
      String[] pair = argument.split("=", 2);
      properties.put(pair[0], pair[1]);
    }
    var hadoop = new Configuration();
    // The default file system puts a checksum file beside each file.
    hadoop.set("fs.file.impl", RawLocalFileSystem.class.getName());
    var catalog = CatalogUtil.buildIcebergCatalog("reference", properties, hadoop);
    var adapter = new RESTServerCatalogAdapter(new RESTCatalogServer.CatalogContext(catalog, properties));

    var context = new ServletContextHandler();
    context.addServlet(new RESTCatalogServlet(adapter), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", 0));
    server.setHandler(context);
    server.start();
    System.out.println("serving http://127.0.0.1:" + server.getURI().getPort());
    server.join();
  }
}
