package k8sgrace.agent;

import java.net.InetSocketAddress;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;

/** One look at a connection, and what can be done to it. */
final class Connection {
  /** When a caller that sends many calls on one connection is told to go. */
  enum Notice {
    /** Soon, and again each time that the caller comes back. */
    REPEATED,
    /** As REPEATED, but between two requests if there is such a moment. */
    REPEATED_WHEN_QUIET,
    /** For callers that stop calling when they are told, even if they have nowhere else to go. */
    AT_DRAINING
  }

  /** The server's own object, which is the same in every look. */
  final Object key;

  final int port;
  final int peerPort;

  /** How many have begun to arrive, and are not yet wholly read and answered. */
  long requests;

  /** Any number that changes when the connection is used. It shows use between two looks. */
  long progress;

  /** Its last response has said "Connection: close", and the server will not close it. */
  boolean lingers;

  /** Closes it unless a request has begun since this look. Null if it ends by itself. */
  Task close;

  /** Tells the caller to go, and refuses nothing. Null for HTTP/1, where each response does. */
  Task tell;

  Notice notice = Notice.REPEATED_WHEN_QUIET;

  Connection(Object key, int port, int peerPort) {
    this.key = key;
    this.port = port;
    this.peerPort = peerPort;
  }

  /** Whether a TLS handshake has begun and not ended. The engine may be null. */
  static boolean shakesHands(Object engine) {
    return engine != null
        && ((SSLEngine) engine).getHandshakeStatus() != HandshakeStatus.NOT_HANDSHAKING;
  }

  /** The port of a SocketAddress, or 0 for a Unix socket. */
  static int portOf(Object address) {
    return address instanceof InetSocketAddress ? ((InetSocketAddress) address).getPort() : 0;
  }
}
