package k8sgrace.agent;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Map;

/** A request that the agent answers in the app's place, on one kind of server. */
interface Exchange {
  String method() throws Exception;

  /** Null if the request has none. */
  String header(String name) throws Exception;

  /** The socket's other end, whatever any header says. Null for a Unix socket. */
  InetAddress peer() throws Exception;

  /** False where the thread serves other connections too. Then any thread may reply, later. */
  boolean mayBlock();

  void reply(int status, Map<String, String> headers, byte[] body) throws Exception;

  static InetAddress addressOf(Object socketAddress) {
    return socketAddress instanceof InetSocketAddress
        ? ((InetSocketAddress) socketAddress).getAddress()
        : null;
  }
}
