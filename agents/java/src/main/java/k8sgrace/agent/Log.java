package k8sgrace.agent;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Lines on the process's standard error. System.err may lead into the app's own logging. */
final class Log {
  private static final Set<String> SAID = ConcurrentHashMap.newKeySet();
  private static OutputStream standardError;

  private Log() {}

  static synchronized void line(String message) {
    String text = "k8s-grace: " + message.replace('\n', ' ').replace('\r', ' ') + "\n";
    try {
      if (standardError == null) {
        standardError = new FileOutputStream(FileDescriptor.err);
      }
      standardError.write(text.getBytes(StandardCharsets.UTF_8));
    } catch (SecurityException denied) {
      System.err.print(text);
    } catch (IOException ignored) {
      // There is nowhere else to say it.
    }
  }

  static void once(String message) {
    if (SAID.add(message)) {
      line(message);
    }
  }

  /** One line for each task, however often it fails. */
  static void failed(String task, Throwable error) {
    if (SAID.add(task)) {
      line("cannot " + task + ": " + error);
    }
  }
}
