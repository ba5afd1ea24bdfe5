package k8sgrace.agent;

import java.lang.instrument.Instrumentation;

/** The entry point. Every JVM in the container runs it, so it does next to nothing. */
public final class Agent {
  static final long BEGAN = System.currentTimeMillis();

  private static boolean loaded;

  private Agent() {}

  /** Never throws, since that would stop the JVM. Runs twice if the jar is named twice. */
  public static void premain(String arguments, Instrumentation instrumentation) {
    if (loaded) {
      return;
    }
    loaded = true;
    try {
      if (Settings.DIRECTORY.isEmpty() && !Settings.ROUTES) {
        return;
      }
      Transformer transformer = new Transformer();
      instrumentation.addTransformer(transformer, true);
      // An AOT cache, or an agent before this one, may have loaded the classes already.
      for (Class<?> type : instrumentation.getAllLoadedClasses()) {
        if (transformer.changes(type)) {
          instrumentation.retransformClasses(type);
        }
      }
    } catch (Throwable error) {
      Watcher.turnOff(error);
    }
  }
}
