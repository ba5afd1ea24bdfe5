package k8sgrace.agent;

/** What the environment asks of the agent's start and of its routes. A bad value asks nothing. */
final class Settings {
  /** Empty on a VM, where there is no hook. */
  static final String DIRECTORY = variable("K8S_GRACE_AGENT_DIR");

  static final String TOKEN = token();
  static final boolean TRUST_LOOPBACK = isOn("K8S_GRACE_TRUST_LOOPBACK");
  static final boolean ROUTES = !TOKEN.isEmpty() || TRUST_LOOPBACK;
  static final boolean WAIT_FOR_ON = waitForOn();

  /** The seconds for which a warm-up may keep the app out of its registry, or 0 for no warm-up. */
  static final int WARM_UP_BOUND = seconds("K8S_GRACE_WARM_UP_BOUND");

  /** The seconds for which a registry that is down may then keep the app unready. */
  static final int REGISTRY_BOUND = seconds("K8S_GRACE_REGISTRY_BOUND");

  private Settings() {}

  /** Empty if it is not set. Secrets that are made from files end in a newline. */
  static String variable(String name) {
    String value = System.getenv(name);
    return value == null ? "" : value.trim();
  }

  private static String token() {
    String token = variable("K8S_GRACE_TOKEN");
    if (token.isEmpty() || token.matches("[ -~]+")) {
      return token;
    }
    Log.line("K8S_GRACE_TOKEN is ignored: it must be one line of printable ASCII");
    return "";
  }

  private static boolean isOn(String name) {
    String value = variable(name);
    boolean on = "true".equalsIgnoreCase(value);
    if (!on && !value.isEmpty() && !"false".equalsIgnoreCase(value)) {
      Log.line(name + " is ignored: it must be true or false");
    }
    return on;
  }

  private static boolean waitForOn() {
    boolean asked = isOn("K8S_GRACE_WAIT_FOR_ON");
    if (asked && !ROUTES) {
      Log.line("K8S_GRACE_WAIT_FOR_ON is ignored: without K8S_GRACE_TOKEN there is no /ops/v1/on");
    }
    return asked && ROUTES;
  }

  private static int seconds(String name) {
    String seconds = variable(name);
    if (seconds.isEmpty() || DIRECTORY.isEmpty()) {
      return 0;
    }
    if (seconds.matches("[0-9]{1,6}")) {
      return Integer.parseInt(seconds);
    }
    Log.line(name + " is ignored: it must be a whole number of seconds");
    return 0;
  }
}
