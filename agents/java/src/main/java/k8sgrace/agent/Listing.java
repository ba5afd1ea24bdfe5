package k8sgrace.agent;

/** One entry in a registry. Its thread lives only while the entry is not as it should be. */
abstract class Listing {
  enum State {
    IN,
    OUT,
    UNSURE
  }

  private static final ThreadLocal<Boolean> OURS = new ThreadLocal<>();

  private final String title;
  private final ClassLoader loader;

  private State state = State.OUT;
  private boolean wanted;
  private boolean working;

  /** How often the app itself has changed the entry. */
  private int changes;

  Listing(String title, ClassLoader loader) {
    this.title = title;
    this.loader = loader;
  }

  /** Returns once the registry knows, or throws. */
  abstract void join() throws Exception;

  /** Likewise. */
  abstract void leave() throws Exception;

  /** Whether this thread's calls to a registry are the agent's, and not the app's. */
  static boolean isOurCall() {
    return OURS.get() != null;
  }

  /** The app wants the entry, or no longer does. The state is null if the app has changed none. */
  final synchronized void note(boolean wantedNow, State stateNow) {
    wanted = wantedNow;
    if (stateNow != null) {
      state = stateNow;
      changes++;
    }
    follow();
  }

  final synchronized boolean isOut() {
    return state == State.OUT;
  }

  final synchronized boolean isForgotten() {
    return !wanted && !working && state == State.OUT;
  }

  final synchronized boolean isAwaited() {
    return wanted && state != State.IN;
  }

  final synchronized boolean agrees() {
    return state == goal();
  }

  /** Throws if the thread cannot be started. */
  final synchronized void follow() {
    notifyAll();
    if (!working && !isAtRest()) {
      Task.daemon("keep the entry in " + title, loader, this::work).start();
      working = true;
    }
  }

  private State goal() {
    return wanted && Exposure.mayBeListed() ? State.IN : State.OUT;
  }

  // An order says when it comes, but the end of a start must be looked for.
  private boolean isAtRest() {
    return !(wanted && Exposure.isStarting() && !Watcher.leaving) && agrees();
  }

  private void work() {
    OURS.set(true);
    while (true) {
      try {
        converge();
        return;
      } catch (InterruptedException ignored) {
        // A registry's client may leave its thread interrupted, and the work is still to be done.
      }
    }
  }

  private void converge() throws InterruptedException {
    long pause = 500;
    while (true) {
      State goal;
      int before;
      synchronized (this) {
        goal = goal();
        if (isAtRest() || goal == State.IN && Exposure.isEnding()) {
          working = false;
          return;
        }
        if (state == goal) {
          wait(50);
          continue;
        }
        state = State.UNSURE;
        before = changes;
      }
      boolean done =
          goal == State.IN
              ? Task.attempt("join " + title + " yet, and will try again", this::join)
              : Task.attempt("leave " + title + " yet, and will try again", this::leave);
      synchronized (this) {
        if (changes != before) { // Nobody knows which call the registry took last.
          state = State.UNSURE;
        } else if (done) {
          state = goal;
          pause = 500;
        } else if (goal == goal()) {
          wait(pause);
          pause = Math.min(2 * pause, 5000); // The app's client logs each failure at length.
        }
      }
    }
  }
}
