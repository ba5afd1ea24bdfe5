package k8sgrace.agent;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardOpenOption;
import java.util.HashSet;
import java.util.Locale;
import java.util.Set;

/** The first request of each new connection, from which the hook learns that callers still come. */
final class Arrivals {
  /** Connections that were open at the first order, or have had a request since. */
  static final Noted KNOWN = new Noted();

  /** Connections of clients that fail every request in flight when they get a GOAWAY. */
  static final Noted FRAGILE = new Noted();

  static volatile boolean knowsOldConnections;

  private static final int LINES_A_SECOND = 50;
  private static final int LONGEST = 200;
  private static final Set<String> THIS_SECOND = new HashSet<>();
  private static long second;

  private Arrivals() {}

  static void request(Object connection, Object target, Object userAgent) throws IOException {
    String client = userAgent == null ? "" : userAgent.toString();
    if (client.startsWith("Java-http-client/") || client.startsWith("python-httpx/")) {
      FRAGILE.add(connection);
    }
    if (KNOWN.add(connection) && knowsOldConnections && !Watcher.draining) {
      String path = printable(String.valueOf(target).split("\\?", 2)[0]).replace(" ", "");
      append((path.isEmpty() ? "/" : path) + " " + printable(client));
    }
  }

  // Only ASCII is kept, so that a character is a byte.
  private static String printable(String text) {
    return text.substring(0, Math.min(text.length(), LONGEST)).replaceAll("[^ -~]", "");
  }

  private static synchronized void append(String words) throws IOException {
    long now = System.currentTimeMillis();
    if (now / 1000 != second) {
      second = now / 1000;
      THIS_SECOND.clear();
    }
    Path file = Paths.get(Settings.DIRECTORY, "arrivals");
    if (THIS_SECOND.size() < LINES_A_SECOND && THIS_SECOND.add(words) && Files.exists(file)) {
      String line = String.format(Locale.ROOT, "%.3f %s\n", now / 1000.0, words);
      Files.write(file, line.getBytes(StandardCharsets.US_ASCII), StandardOpenOption.APPEND);
    }
  }
}
