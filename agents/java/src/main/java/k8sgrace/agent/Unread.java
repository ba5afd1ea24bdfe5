package k8sgrace.agent;

import java.io.IOException;
import java.nio.Buffer;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.HashSet;
import java.util.Set;
import java.util.StringTokenizer;

/** What callers have sent, and the server has not yet begun to work on. */
final class Unread {
  private static final String[] TABLES = {"/proc/self/net/tcp", "/proc/self/net/tcp6"};

  /** Each socket of this network namespace that has something in its receive queue. */
  private Set<Long> sockets;

  // The kernel takes tens of milliseconds over its tables, so they are read only if they decide.
  private Set<Long> sockets() {
    if (sockets == null) {
      sockets = new HashSet<>();
      Task.attempt("see what the kernel has received", this::read);
    }
    return sockets;
  }

  private void read() throws IOException {
    for (String table : TABLES) {
      Path path = Paths.get(table);
      if (Files.exists(path)) {
        Files.readAllLines(path, StandardCharsets.US_ASCII).stream().skip(1).forEach(this::note);
      }
    }
  }

  boolean hasBytes(Connection connection) {
    return sockets().contains(pair(connection.port, connection.peerPort));
  }

  /** A listener has no peer, and its queue holds the connections that wait to be accepted. */
  boolean hasConnections(int port) {
    return sockets().contains(pair(port, 0));
  }

  /**
   * Whether the caller has sent another request behind the one that is being answered. To say
   * "close" now would drop it, or have it run and never answered.
   *
   * @param surplus the bytes that the server has buffered, less those that this request still has
   * @param socket a SocketChannel, if the server has one
   */
  static boolean pipelined(long surplus, Object socket) {
    if (surplus != 0) {
      return surplus > 2; // Some clients send a line end after a body.
    }
    try {
      return socket instanceof SocketChannel
          && ((SocketChannel) socket).socket().getInputStream().available() > 2;
    } catch (IOException closed) {
      return false;
    }
  }

  /** The bytes left in a ByteBuffer, in one of Jetty's wrappers of it, or in null. */
  static long inBuffer(Object buffer) throws Exception {
    return buffer instanceof Buffer
        ? ((Buffer) buffer).remaining()
        : Reflect.number(buffer, "remaining");
  }

  // A row begins "SLOT: ADDRESS:PORT PEER:PORT STATE UNSENT:UNREAD", in hexadecimal.
  private void note(String row) {
    StringTokenizer tokens = new StringTokenizer(row, " :");
    String[] words = new String[8];
    for (int i = 0; i < words.length; i++) {
      words[i] = tokens.nextToken();
    }
    if (Long.parseLong(words[7], 16) > 0) {
      sockets.add(pair(Integer.parseInt(words[2], 16), Integer.parseInt(words[4], 16)));
    }
  }

  private static long pair(int port, int peerPort) {
    return (long) port << 16 | peerPort;
  }
}
