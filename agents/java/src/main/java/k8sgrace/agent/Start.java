package k8sgrace.agent;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/**
 * How far the app's start has come. Whoever asks works it out, so no thread of ours can stall it.
 */
final class Start {
  /** Each SpringApplication that is in its run(), which ends after its runners and listeners. */
  static final Map<Object, Thread> RUNS = new ConcurrentHashMap<>();

  /** Where /proc/PID/stat has a process's start, among the fields that follow its name. */
  private static final int START_TIME = 19;

  private static volatile boolean springReady;
  private static volatile boolean warmed;
  private static boolean asked;
  private static long firstAsked;
  private static boolean over;
  private static long overSince;

  private Start() {}

  /** True at once without Spring Boot. It stays true, since a refresh may run another one. */
  static boolean springIsReady() {
    // A run that has thrown stays in the map, as the first one does under Boot's devtools.
    if (!springReady && RUNS.values().stream().noneMatch(Thread::isAlive)) {
      springReady = true;
      RUNS.clear();
    }
    return springReady;
  }

  /** A file from before this JVM was left by the container's last run, unless it names this one. */
  static boolean isWarmed() {
    if (!warmed) {
      try {
        Path file = Paths.get(Settings.DIRECTORY, "warmed");
        if (Files.getLastModifiedTime(file).toMillis() > Agent.BEGAN || namesThisRun(file)) {
          warmed = true;
        }
      } catch (IOException notYet) {
        return false;
      }
    }
    return warmed;
  }

  private static boolean namesThisRun(Path file) throws IOException {
    String stat = text(Paths.get("/proc/1/stat"));
    String[] afterName = stat.substring(stat.lastIndexOf(')') + 1).trim().split(" ");
    return afterName.length > START_TIME && afterName[START_TIME].equals(text(file));
  }

  private static String text(Path file) throws IOException {
    return new String(Files.readAllBytes(file), StandardCharsets.ISO_8859_1);
  }

  /** Whether a warm-up still keeps callers away. Its bound runs from the first such question. */
  static synchronized boolean isWarming() {
    if (over || Settings.WARM_UP_BOUND == 0) {
      return false;
    }
    long now = System.nanoTime();
    if (!asked) {
      asked = true;
      firstAsked = now;
    }
    if (!isWarmed() || !springIsReady()) {
      if (now - firstAsked < TimeUnit.SECONDS.toNanos(Settings.WARM_UP_BOUND)) {
        return true;
      }
      String late = isWarmed() ? "Spring is not ready" : "the warm-up has not ended";
      Log.line(late + " after " + Settings.WARM_UP_BOUND + " s, so the app is no longer held back");
    }
    over = true;
    overSince = now;
    return false;
  }

  /** 0 while it is still warming. */
  static synchronized long secondsSinceWarming() {
    return over ? TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - overSince) : 0;
  }
}
