package k8sgrace.agent;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import k8sgrace.agent.Listing.State;

/** What the app registers through Spring Cloud: when it may, and the leaving of it. */
final class Registrations {
  private static final Map<List<Object>, Entry> ENTRIES = new ConcurrentHashMap<>();
  private static final AtomicInteger LAG = new AtomicInteger();

  private static final class Entry extends Listing {
    final Registry kind;
    final Object registry;
    final boolean staysListed;
    volatile Object registration;
    volatile boolean wasListed;

    Entry(Registry kind, Object registry, boolean staysListed) {
      super(kind.title, registry.getClass().getClassLoader());
      this.kind = kind;
      this.registry = registry;
      this.staysListed = staysListed;
    }

    @Override
    void join() throws Exception {
      wasListed = true;
      kind.register(registry, registration);
      Log.line("joined " + kind.title);
    }

    // Not AutoServiceRegistration.stop(): that also closes the client, which the app's calls need.
    @Override
    void leave() throws Exception {
      if (staysListed) {
        Log.once("this app stays listed in " + kind.title + ", as it is configured to");
      } else {
        kind.deregister(registry, registration);
        Log.line("left " + kind.title);
      }
    }

    /** The hook has begun. */
    void end() {
      if (wasListed && !staysListed) {
        LAG.accumulateAndGet(kind.lag, Math::max);
        Task.inBackground(
            "shorten the app's own wait for " + kind.title,
            registry.getClass().getClassLoader(),
            () -> {
              while (!isOut()) {
                Thread.sleep(100);
              }
              kind.afterLeaving(registry);
            });
      }
    }
  }

  private Registrations() {}

  /** Whether the app's call to register is put off. If so, the agent makes it when it is due. */
  static boolean putsOff(Object registry, Object registration) throws Exception {
    if (Watcher.leaving) {
      return true;
    }
    Entry entry = Exposure.mayBeListed() ? null : entry(registry, registration);
    if (entry != null) {
      entry.note(true, null);
    }
    return entry != null;
  }

  static void registered(Object registry, Object registration) throws Exception {
    Entry entry = entry(registry, registration);
    if (entry != null) {
      entry.wasListed = true;
      entry.note(true, State.IN);
      if (Watcher.leaving) { // The registration was under way when the order came.
        entry.end();
      }
    }
  }

  /** Whether the app's call to deregister has nothing left to do. */
  static boolean isGone(Object registry, Object registration) throws Exception {
    Entry entry = ENTRIES.get(key(registry, registration));
    if (entry == null) {
      return Watcher.leaving;
    }
    boolean gone = entry.isOut();
    if (gone) {
      deregistered(registry, registration);
    }
    return gone;
  }

  static void deregistered(Object registry, Object registration) throws Exception {
    List<Object> key = key(registry, registration);
    Entry entry = ENTRIES.get(key);
    if (entry != null) {
      entry.note(false, State.OUT);
      if (entry.isForgotten()) {
        ENTRIES.remove(key);
      }
    }
  }

  /** The seconds that callers need to learn that the app has left, or 0 if it has left nothing. */
  static int lag() {
    return LAG.get();
  }

  static void leave() {
    ENTRIES.values().forEach(Entry::end);
    follow();
  }

  /** Brings every entry into line, Dubbo's too, and does not wait for that. */
  static void follow() {
    for (Listing listing : all()) {
      Task.attempt("follow the app's registry", listing::follow);
    }
  }

  static boolean agree() {
    return all().stream().allMatch(Listing::agrees);
  }

  /** Whether the app has tried to register somewhere that does not list it. */
  static boolean areAwaited() {
    return all().stream().anyMatch(Listing::isAwaited);
  }

  private static List<Listing> all() {
    List<Listing> all = new ArrayList<>(ENTRIES.values());
    all.add(DubboListing.ONE);
    return all;
  }

  /** Null if this registration lists nothing. */
  private static Entry entry(Object registry, Object registration) throws Exception {
    Registry kind = Registry.of(registry);
    if (!kind.lists(registration)) {
      return null;
    }
    boolean stays = kind.staysListed(registry);
    Entry entry =
        ENTRIES.computeIfAbsent(
            key(registry, registration), key -> new Entry(kind, registry, stays));
    entry.registration = registration;
    return entry;
  }

  // Not the object itself: for the management port, Spring makes a new one each time.
  private static List<Object> key(Object registry, Object registration) throws Exception {
    return Arrays.asList(
        registry,
        Reflect.get(registration, "getServiceId"),
        Reflect.get(registration, "getInstanceId"),
        Reflect.get(registration, "getPort"));
  }
}
