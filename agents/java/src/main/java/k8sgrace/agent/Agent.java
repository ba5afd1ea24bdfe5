package k8sgrace.agent;

import java.lang.instrument.Instrumentation;

/** The entry point. Every JVM in the container runs it, so it does next to nothing. */
public final class Agent {
  static final String DIRECTORY_VARIABLE = "K8S_GRACE_AGENT_DIR";

  private static boolean loaded;

  private Agent() {}

  /** Never throws, since that would stop the JVM. Runs twice if the jar is named twice. */
  public static void premain(String arguments, Instrumentation instrumentation) {
    try {
      String directory = System.getenv(DIRECTORY_VARIABLE);
      if (loaded || directory == null || directory.isEmpty()) {
        return;
      }
      loaded = true;
      instrumentation.addTransformer(new Transformer());
      warnOfReplacedOptions();
    } catch (Throwable error) {
      Log.failed("start the agent", error);
    }
  }

  // The kubelet expands the reference only if envFrom brought such a variable.
  private static void warnOfReplacedOptions() {
    String replaced = System.getenv("K8S_GRACE_REPLACED");
    if (replaced == null || replaced.isEmpty() || "$(_JAVA_OPTIONS)".equals(replaced)) {
      return;
    }
    boolean jdkTool =
        System.getProperty("sun.java.command", "").matches("(?s)(jdk|java|sun|com\\.sun)\\..*");
    if (!jdkTool) {
      Log.line(
          "this container's own _JAVA_OPTIONS, from envFrom, was replaced by the agent's."
              + " Repeat it in env, where it is kept");
    }
  }
}
