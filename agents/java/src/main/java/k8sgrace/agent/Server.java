package k8sgrace.agent;

import java.util.Collections;
import java.util.List;

/**
 * A kind of server. Only the watcher's thread asks it, and only while the app is leaving or down.
 */
interface Server {
  String name();

  /** Where it listens. */
  List<Integer> ports() throws Exception;

  /** The open connections that carry requests or calls, as they are now. */
  List<Connection> connections() throws Exception;

  /** The open WebSockets and event streams. */
  default List<Stream> streams() throws Exception {
    return Collections.emptyList();
  }
}
