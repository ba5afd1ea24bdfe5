package k8sgrace.agent;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** All of a Dubbo provider's services, while a warm-up or the order "down" keeps them unlisted. */
final class DubboListing extends Listing {
  static final DubboListing ONE = new DubboListing();

  /** What would list them: the calls that were put off, and the reverse of each removal. */
  private final Queue<Task> owed = new ConcurrentLinkedQueue<>();

  private DubboListing() {
    super("Dubbo's registry", null);
  }

  /** Whether an exporter's call to register is put off. */
  boolean putsOff(Object exporter) {
    if (Exposure.mayBeListed()) {
      return false;
    }
    owed.add(
        () -> {
          Thread.currentThread().setContextClassLoader(exporter.getClass().getClassLoader());
          // It sets this before it calls the registry, so a second try would do nothing.
          Reflect.call(exporter, "setRegistered", false);
          Reflect.call(exporter, "register");
        });
    changed();
    return true;
  }

  void changed() {
    note(true, State.UNSURE);
  }

  @Override
  void join() throws Exception {
    boolean any = !owed.isEmpty();
    while (!owed.isEmpty()) {
      owed.peek().run();
      owed.remove();
    }
    if (any) {
      Log.line("joined Dubbo's registry");
    }
  }

  @Override
  void leave() throws Exception {
    if (Watcher.leaving) {
      return; // DubboRegistry sees to it, for good.
    }
    boolean any = false;
    for (Object framework : DubboRegistry.FRAMEWORKS.all()) {
      for (Object entry : DubboRegistry.registered(framework)) {
        DubboRegistry.list(framework, entry, false);
        owed.add(() -> DubboRegistry.list(framework, entry, true));
        any = true;
      }
    }
    if (any) {
      Log.line("left Dubbo's registry");
    }
  }
}
