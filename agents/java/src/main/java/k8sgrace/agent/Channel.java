package k8sgrace.agent;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;

/** The agent's side of the directory that agents/README.md describes. */
final class Channel {
  /** One line of the hook's. */
  static final class Order {
    final String state;
    final String message;

    Order(String state, String message) {
      this.state = state;
      this.message = message;
    }
  }

  private final File directory;
  private final File order;
  private String lastText;

  Channel(String directory) {
    this.directory = new File(directory);
    this.order = new File(directory, "order");
    this.lastText = read(); // Left by the hook of a container before this one, if it never changes.
  }

  /** The order, if the hook has written one since the last call. Otherwise null. */
  Order next() {
    String text = read();
    String[] words = text.trim().split(" ", 4);
    if (text.equals(lastText) || words.length < 4) {
      return null;
    }
    lastText = text;
    return new Order(words[0], words[3]);
  }

  void announce(Order given) throws IOException {
    if (new File(directory, "said." + given.state).createNewFile()) {
      Log.line(given.message);
    }
  }

  void holdHook() throws IOException {
    busyFile().createNewFile();
  }

  void releaseHook() throws IOException {
    Files.deleteIfExists(busyFile().toPath());
  }

  private File busyFile() throws IOException {
    // Java 8 has no ProcessHandle.
    return new File(directory, "busy." + Files.readSymbolicLink(new File("/proc/self").toPath()));
  }

  private String read() {
    try {
      return order.exists()
          ? new String(Files.readAllBytes(order.toPath()), StandardCharsets.UTF_8)
          : "";
    } catch (IOException error) {
      Log.failed("read the hook's order", error);
      return "";
    }
  }
}
