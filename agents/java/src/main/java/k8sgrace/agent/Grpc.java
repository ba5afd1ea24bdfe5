package k8sgrace.agent;

import java.util.ArrayList;
import java.util.List;
import k8sgrace.agent.Connection.Notice;

/** grpc-java on Netty, shaded or not. */
final class Grpc implements Server {
  static final Grpc SERVER = new Grpc();

  /** Each NettyServer that has started. */
  final Noted servers = new Noted();

  @Override
  public String name() {
    return "gRPC";
  }

  @Override
  public List<Integer> ports() throws Exception {
    List<Integer> ports = new ArrayList<>();
    for (Object server : servers.all()) {
      if (Reflect.has(server, "getListenSocketAddresses")) {
        for (Object address : (List<?>) Reflect.get(server, "getListenSocketAddresses")) {
          ports.add(Connection.portOf(address));
        }
      } else { // Before 1.36, there is one for each address.
        ports.add(Connection.portOf(Reflect.get(server, "getListenSocketAddress")));
      }
    }
    return ports;
  }

  @Override
  public List<Connection> connections() throws Exception {
    return Netty.http2(ports(), Notice.REPEATED);
  }
}
