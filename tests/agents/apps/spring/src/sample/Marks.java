package sample;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Paths;

/** Files in $HOME, by which a test sees what an app has done. */
final class Marks {
  private Marks() {}

  static void leave(String name) {
    try {
      if (name != null) {
        Files.write(Paths.get(System.getenv("HOME"), name), new byte[0]);
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  static void await(String name) {
    while (!Files.exists(Paths.get(System.getenv("HOME"), name))) {
      pause("20");
    }
  }

  static void leaveAtExit(String name) {
    Runtime.getRuntime().addShutdownHook(new Thread(() -> leave(name)));
  }

  static long milliseconds(String text) {
    return text == null || text.isEmpty() ? 0 : Long.parseLong(text);
  }

  static void pause(String milliseconds) {
    try {
      Thread.sleep(milliseconds(milliseconds));
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }
}
