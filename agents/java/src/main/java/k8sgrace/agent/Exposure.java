package k8sgrace.agent;

/** Whether the app should have traffic, from its start, its operator's orders and its end. */
final class Exposure {
  /** The operator has said "down", and has not said "on" since. */
  static volatile boolean down;

  private static final Thread NO_HOOK = new Thread("k8s-grace: never started");
  private static volatile boolean waitsForOn = Settings.WAIT_FOR_ON;

  private Exposure() {}

  static void order(boolean on) {
    synchronized (Exposure.class) {
      if (on ? down || waitsForOn : !down) {
        Log.line(
            on
                ? "on: no longer out of service"
                : "down: out of service until /ops/v1/on is called");
      }
      down = !on;
      if (on) {
        waitsForOn = false;
      }
    }
    Watcher.retireIfDue();
    Registrations.follow();
  }

  /** The hook has begun, or the JVM is shutting down. Neither is ever undone. */
  static boolean isEnding() {
    try {
      Runtime.getRuntime().removeShutdownHook(NO_HOOK);
      return Watcher.leaving;
    } catch (IllegalStateException shuttingDown) {
      return true;
    }
  }

  /** A release script says "on" as soon as the port is open, which is before Spring is ready. */
  static boolean isStarting() {
    return Start.isWarming() || Settings.WAIT_FOR_ON && !Start.springIsReady();
  }

  /** The app has yet to be let in for the first time. */
  static boolean isHeldBack() {
    return isStarting() || waitsForOn;
  }

  static boolean mayBeListed() {
    return !isHeldBack() && !down && !Watcher.leaving;
  }

  static boolean isOrderedOut() {
    return down || waitsForOn;
  }

  /**
   * What /ops/v1/check answers. The Pod's own startup probe and postStart hook come before its
   * warm-up, so a caller within the Pod must not be made to wait for that.
   */
  static int checkCode(boolean withinPod) {
    if (down || isEnding()) {
      return 404;
    }
    return !withinPod && Start.isWarming() || waitsForOn || !Start.springIsReady() ? 599 : 200;
  }
}
