package k8sgrace.agent;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;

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
  private File report;
  private String lastReport;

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

  /** A new hook removes the reports that it finds, so one that is missing is written again. */
  void report(String text) throws IOException {
    if (report == null) { // Java 8 has no ProcessHandle.
      report = new File(directory, "report." + Files.readSymbolicLink(Paths.get("/proc/self")));
    }
    if (!text.equals(lastReport) || !report.exists()) {
      Path draft = Paths.get(report + ".new");
      Files.write(draft, (text + "\n").getBytes(StandardCharsets.UTF_8));
      Files.move(draft, report.toPath(), StandardCopyOption.ATOMIC_MOVE);
      lastReport = text;
    }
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
